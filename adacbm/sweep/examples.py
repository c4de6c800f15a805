"""The explained examples that `wandb.log_examples` adds to W&B."""

from collections.abc import Sequence

from adacbm.runs.results import Results
from adacbm.runs.store import RunStore
from adacbm.sweep.cells import PlannedCell


def write_examples(cells: Sequence[PlannedCell], results: Results, store: RunStore) -> None:
    """Leaves them in the sweep's folder."""
