"""A whole sweep with ten times the images, the classes or the runs."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack

import adacbm
from benchmarks.figures import Figure, ratios
from benchmarks.problems import Size, synthetic
from benchmarks.scale import Scale
from benchmarks.workspace import Measured, megabytes, tiny_cells, workspace


def figures(scale: Scale) -> Iterator[Figure]:
    images, runs, width = 10_000 // scale.shrink, max(1, 50 // scale.shrink), scale.width
    for what, count, sweep_of in (
        ("images", images, lambda n: (synthetic(Size(n * 4 // 5, n // 5, classes=4), width), 1)),
        ("classes", 4, lambda n: (synthetic(Size(images * 4 // 5, images // 5, classes=n), width), 1)),
        ("runs", runs, lambda n: (None, n)),
    ):
        with ExitStack() as stack:
            launches = []
            for features, cells in map(sweep_of, (count, 10 * count)):
                space = stack.enter_context(workspace(features))
                launches.append((space, space.sweep("scaled", grid=tiny_cells(cells), seeds=1)))
            rounds = [[space.run(__name__, sweep) for space, sweep in launches] for _ in range(scale.rounds)]
        small, large = map(list, zip(*rounds, strict=True))
        name = f"From {count:,} to {10 * count:,} {what}"
        detail = f"{_seconds(small)[-1]:.2g} s and {_seconds(large)[-1]:.2g} s"
        yield Figure(name, ratios(_seconds(large), _seconds(small)), "× the time", at_most=11, detail=detail)
        peaks = ratios(*([one.peak_bytes for one in size] for size in (large, small)))
        yield Figure(
            name, peaks, "× the memory", at_most=11, detail=f"{megabytes(small)} and {megabytes(large)}"
        )


def _seconds(launches: list[Measured]) -> list[float]:
    return [float(launch.output.split()[-1]) for launch in launches]


def _launch(sweep: str) -> None:
    """The phantom goes first, or the time of the imports would hide how the rest grows."""
    adacbm.run_sweep(
        sweep, "dataset=phantom concepts.pool=bundled train.lr=0.001", executor="local", force=True
    )
    started = time.process_time()
    adacbm.run_sweep(sweep, executor="local", force=True)
    print(time.process_time() - started)


if __name__ == "__main__":
    _launch(sys.argv[1])
