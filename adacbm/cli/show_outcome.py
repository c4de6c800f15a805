"""What a launch did: its tables, its failures, where the files are, and what to type next."""

import shlex
import statistics
from collections import defaultdict
from collections.abc import Mapping

from adacbm.cli.grids import print_grid
from adacbm.cli.invocation import program
from adacbm.cli.options import DEFAULT_OUT
from adacbm.errors import counted, some_of
from adacbm.evaluation.names import metric_of
from adacbm.files import shown
from adacbm.reporting.table_files import tables_of
from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.results import Results
from adacbm.runs.store import RunStore
from adacbm.sweep.driver import Outcome
from adacbm.terminal import complain, say, warn
from adacbm.tracking.receipts import wandb_folder

MAX_REASONS_SHOWN = 10


def show(outcome: Outcome, store: RunStore) -> None:
    results, plan = outcome.results, outcome.results.plan
    if outcome.trained or outcome.failures:
        say(f"Trained {counted(outcome.trained, 'run')} in {outcome.seconds:,.0f} s.")
    show_tables(results)
    show_failures(plan, outcome.failures)

    modes = [receipt.mode for receipt in outcome.mirror.receipts]
    urls = [receipt.project_url for receipt in outcome.mirror.receipts if receipt.project_url]
    folder = shown(wandb_folder(store))
    say()
    say(f"Tables   {shown(results.folder)}/  (.md, .tex, .csv and results.csv)")
    runs = store.folder(next(iter(results.runs)))
    say(
        f"Runs     {shown(runs if len(results.runs) == 1 else runs.parent)}/  (curves, concepts, predictions, weights)"
    )
    if urls:
        say(f"W&B      {urls[0]}  (group {plan.name})")
    if "offline" in modes:
        say(f"W&B      {folder}/  ({counted(modes.count('offline'), 'offline run')})")
    if problem := outcome.mirror.problem:
        lacking = counted(results.count("done") - len(modes), "run")
        warn(f"W&B lacks {lacking}: {problem.rstrip('.')}. All are stored, and the same command sends them.")

    out = "" if store.out == DEFAULT_OUT else f" --out {shlex.quote(shown(store.out))}"
    say()
    say("Next", style="bold")
    say(f"  {program('adacbm')} report {shlex.quote(plan.name)}{out}   # these tables again")
    if "offline" in modes:
        wandb = program("wandb")
        say(f"  {wandb} login && {wandb} sync {shlex.quote(folder)}/offline-run-*   # see the curves in W&B")
    if all(data.synthetic for data in plan.data.values()):
        say(f"  {program('adacbm')} data list   # how to get real images")


def show_tables(results: Results) -> None:
    tables = list(tables_of(results).values())
    for table in tables:
        say()
        say(table.title, style="bold")
        print_grid(table.as_text(), labels=len(table.row_keys))
    say()
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        say(note, style="dim")

    key = results.plan.metric
    for dataset, cell in results.best_cells().items():
        if sum(other.settings["dataset"] == dataset for other in results.plan.cells) > 1:
            mean = statistics.fmean(results.values(cell, key))
            figure = f"{100 * mean:.1f} %" if metric_of(key).is_fraction else f"{mean:.3f}"
            say(f"Best mean {key} on {dataset}: {cell.name.removeprefix(f'{dataset} ')} ({figure})")


def show_failures(plan: PlanRecord, failures: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for member in plan.members():
        if member.run_id in failures:
            by_reason[failures[member.run_id]].append(member.name)
    if by_reason:
        complain(f"\n{counted(len(failures), 'run')} failed, and a relaunch tries again:")
    for reason, names in list(by_reason.items())[:MAX_REASONS_SHOWN]:
        complain(f"  {some_of(names, 3)}: {reason}")
    if len(by_reason) > MAX_REASONS_SHOWN:
        complain("  The other reasons are in results.csv.")
