"""The driver takes a plan to stored runs and tables. It alone writes."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import filelock

from adacbm.config import RunSettings
from adacbm.errors import InputError
from adacbm.files import shown
from adacbm.interrupts import uninterrupted
from adacbm.reporting.table_files import write_tables
from adacbm.runs.results import Results
from adacbm.runs.store import RunStore
from adacbm.sweep.cells import PlannedCell
from adacbm.sweep.executors import execute
from adacbm.sweep.grid import GridSource, cells_to_train
from adacbm.sweep.inputs import InputLoader
from adacbm.sweep.plan import Plan
from adacbm.sweep.recorder import Recorder, total_epochs
from adacbm.terminal import progress
from adacbm.tracking.mirror import Mirror, MirrorReport


@dataclass(frozen=True)
class Outcome:
    results: Results
    trained: int
    failures: dict[str, str]
    """Reasons by run id."""
    seconds: float
    mirror: MirrorReport


def launch(
    plan: Plan, store: RunStore, executor: str, is_done: Callable[[str], bool], command: str
) -> Outcome:
    """Trains each run that is not done. However it ends, the sweep's folder shows the runs that finished."""
    started = time.monotonic()
    with _holding_sweep(plan.sweep.name, store):
        loader = InputLoader()
        cells = _load_inputs(plan, cells_to_train(plan, is_done), loader)
        record = plan.record(command)
        record.save(store)
        _write_summary(Results(record, store))

        with Mirror(record, store) as mirror:
            to_train = {run.id for cell in cells for run in cell.runs}
            for member in record.members():
                if member.run_id not in to_train:
                    mirror.send(member)
            recorder = Recorder(record, cells, loader, store, mirror.send)
            try:
                if cells:
                    with progress("Training", total_epochs(cells)) as bar:
                        source = GridSource(cells, loader, lambda event: recorder.record(event, bar))
                        execute(executor, source, plan.sweep.resources)
            finally:
                with uninterrupted():
                    results = Results(record, store)
                    _write_summary(results)
            mirrored = mirror.finish(record)
    return Outcome(results, recorder.trained, recorder.failures, time.monotonic() - started, mirrored)


def _load_inputs(plan: Plan, cells: list[PlannedCell], loader: InputLoader) -> list[PlannedCell]:
    """Only now does it show whether an encoder can be had. Returns the cells that remain."""
    for absent in loader.load(cell.materials for cell in cells):
        plan.leave_out(absent)
        plan.cells, cells = (
            [cell for cell in group if cell.config[RunSettings].encoder != absent.name]
            for group in (plan.cells, cells)
        )
    plan.require_cells()
    return cells


def _write_summary(results: Results) -> None:
    results.save()
    write_tables(results)


@contextlib.contextmanager
def _holding_sweep(name: str, store: RunStore) -> Iterator[None]:
    folder = store.sweep_folder(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.with_name(f".{name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"{shown(folder)}: another launch is running it. Wait, or choose another --name."
        ) from error
    try:
        yield
    finally:
        lock.release()
