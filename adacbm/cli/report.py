"""`adacbm report`."""

from typing import Annotated

import typer

from adacbm.cli import options
from adacbm.files import shown
from adacbm.terminal import say


def report(
    sweeps: Annotated[list[str], typer.Argument(metavar="SWEEP...", help="The name of a stored sweep.")],
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Write a stored sweep's tables as Markdown, LaTeX and CSV. Trains nothing."""
    from adacbm.cli.show_results import show_failures, show_results
    from adacbm.reporting.formats import FORMATS
    from adacbm.reporting.sweep_files import write_sweep_files
    from adacbm.reporting.table_files import tables_of
    from adacbm.runs.plan_record import PlanRecord
    from adacbm.runs.results import Results
    from adacbm.runs.store import RunStore

    store = RunStore(out.expanduser())
    for plan in [PlanRecord.load(store, name) for name in sweeps]:
        results = Results(plan, store)
        write_sweep_files(results)
        say(f"{plan.name}: {results.count('done'):,} of {len(results.rows()):,} runs done", style="bold")
        show_results(results)
        show_failures(results.failures())
        say()
        for stem in tables_of(results):
            say(f"Wrote {shown(stem)}{', '.join(FORMATS)}")
