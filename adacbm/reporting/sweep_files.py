"""All that a sweep's folder holds beside its plan. It is made from the store alone."""

from adacbm.reporting.table_files import write_tables
from adacbm.runs.results import Results


def write_sweep_files(results: Results, with_figures: bool = True) -> None:
    results.save()
    write_tables(results)
    if with_figures and (results.plan.search or any(results.folder.glob("search_*"))):
        from adacbm.reporting.search_figures import write_search_figures

        write_search_figures(results.plan, results.folder)
