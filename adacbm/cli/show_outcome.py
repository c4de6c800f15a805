"""What a launch did: its results, its failures, where the files are, and what to type next."""

import shlex

from adacbm.cli.invocation import program
from adacbm.cli.options import DEFAULT_OUT
from adacbm.cli.show_results import show_failures, show_results
from adacbm.cli.show_wandb import show_mirror
from adacbm.errors import counted
from adacbm.files import shown
from adacbm.runs.store import RunStore
from adacbm.sweep.driver import Outcome
from adacbm.terminal import say


def show(outcome: Outcome, store: RunStore) -> None:
    results, plan = outcome.results, outcome.results.plan
    if outcome.trained or outcome.failures:
        say(f"Trained {counted(outcome.trained, 'run')} in {outcome.seconds:,.0f} s.")
    show_results(results)
    show_failures(outcome.failures)

    say()
    of_search = ", trials.csv, search_*.png, studies.log" if plan.search else ""
    say(f"Tables   {shown(results.folder)}/  (.md, .tex, .csv, results.csv{of_search})")
    runs = store.folder(*results.runs) if len(results.runs) == 1 else store.folder("any").parent
    if results.count("done"):
        say(f"Runs     {shown(runs)}/  (curves, concepts, predictions, weights)")
    show_mirror(outcome.mirror, store)

    adacbm = program("adacbm")
    sweep = shlex.quote(plan.name) + (
        "" if store.out == DEFAULT_OUT else f" --out {shlex.quote(shown(store.out))}"
    )
    steps = {f"{adacbm} report {sweep}": "intervals, figures and report.html"}
    if results.count("done"):
        steps[f"{adacbm} pull {sweep} --to best"] = "the best model"
    if outcome.mirror.offline_runs:
        steps[f"{program('wandb')} login && {adacbm} sync {sweep}"] = "the curves, in W&B"
    if all(data.synthetic for data in plan.data.values()):
        steps[f"{adacbm} data list"] = "how to get real images"
    say()
    say("Next", style="bold")
    for command, purpose in steps.items():
        say(f"  {command}   # {purpose}")
