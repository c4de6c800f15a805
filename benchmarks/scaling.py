"""A whole sweep with ten times the images, the classes or the runs."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator

from adacbm import api
from benchmarks.figures import Figure, ratios
from benchmarks.problems import Size, synthetic
from benchmarks.scale import Scale
from benchmarks.workspace import Workspace, megabytes, tiny_cells, workspace

IMAGES, CLASSES, RUNS = 10_000, 4, 50


def figures(scale: Scale) -> Iterator[Figure]:
    def dataset(images: int, classes: int) -> Size:
        return Size(images * 4 // 5, images // 5, classes)

    images, runs = IMAGES // scale.shrink, RUNS // scale.shrink
    yield from _tenfold("images", images, scale, lambda n: (dataset(n, CLASSES), 1))
    yield from _tenfold("classes", CLASSES, scale, lambda n: (dataset(images, n), 1))
    yield from _tenfold("runs", runs, scale, lambda n: (None, n))


def _tenfold(
    what: str, count: int, scale: Scale, sized: Callable[[int], tuple[Size | None, int]]
) -> Iterator[Figure]:
    """`sized` gives a sweep's dataset, or none for a tiny one, and the number of its runs."""

    def sweep(space: Workspace, runs: int) -> str:
        return space.sweep("scaled", grid=tiny_cells(runs), seeds=1)

    (size, runs), (ten_size, ten_runs) = sized(count), sized(10 * count)
    small, large = [], []
    with (
        workspace(synthetic(size, scale.width) if size else None) as one,
        workspace(synthetic(ten_size, scale.width) if ten_size else None) as ten,
    ):
        for _ in range(scale.rounds):
            small.append(one.run(__name__, sweep(one, runs)))
            large.append(ten.run(__name__, sweep(ten, ten_runs)))

    name = f"From {count:,} to {10 * count:,} {what}"
    short, long = ([float(launch.output.split()[-1]) for launch in way] for way in (small, large))
    detail = f"{statistics.median(short):.1f} s and {statistics.median(long):.1f} s"
    yield Figure(name, ratios(long, short), "× the time", at_most=11, detail=detail)
    peaks = ratios([launch.peak_bytes for launch in large], [launch.peak_bytes for launch in small])
    yield Figure("", peaks, "× the memory", at_most=11, detail=f"{megabytes(small)} and {megabytes(large)}")


def _launch(sweep: str) -> None:
    """The phantom goes first, or the time of the imports would hide how the rest grows."""
    warm_up = "dataset=phantom concepts.pool=bundled train.lr=0.001"
    api.run_sweep(sweep, warm_up, executor="local", force=True)
    started = time.process_time()
    api.run_sweep(sweep, executor="local", force=True)
    print(time.process_time() - started)


if __name__ == "__main__":
    _launch(sys.argv[1])
