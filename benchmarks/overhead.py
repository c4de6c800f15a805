"""What a trial costs beside its arithmetic: a sweep on Ray of tiny runs, each a trial of its own."""

import re
from collections.abc import Iterator

import numpy as np

from benchmarks.figures import Figure
from benchmarks.scale import Scale
from benchmarks.workspace import megabytes, tiny_cells, workspace

TRIALS = 1000


def figures(scale: Scale) -> Iterator[Figure]:
    trials = TRIALS // scale.shrink
    with workspace() as space:
        launch = space.run("adacbm", "sweep", space.sweep("tiny", grid=tiny_cells(trials), seeds=1))
        stored_at = sorted(path.stat().st_mtime for path in space.folder.glob("outputs/runs/*/result.json"))
    workers = int(re.findall(r"(\d+) trials? at a time", launch.output)[0])
    tenths = [workers * float(np.diff(tenth).mean()) for tenth in np.array_split(stored_at, 10)]
    detail = f"first tenth {tenths[0]:.3f} s, last {tenths[-1]:.3f} s; the launch took {launch.seconds:.0f} s"
    yield Figure(
        f"The slowest tenth of {trials:,} trials", [max(tenths)], "s a trial", at_most=0.5, detail=detail
    )

    # From the second tenth on, by when the driver has imported all that it needs.
    settled, samples = stored_at[trials // 10 :], launch.own_bytes
    before, after = np.interp([settled[0], settled[-1]], list(samples), list(samples.values()))
    growth, detail = (after - before) / len(settled) / 1000, f"all processes peak at {megabytes([launch])}"
    yield Figure("The driver's memory", [growth], "KB a trial", at_most=100, detail=detail)
