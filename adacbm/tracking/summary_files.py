"""The files of a sweep's folder that its summary run shows."""

import dataclasses
import importlib.util
from collections.abc import Sequence
from pathlib import Path

import adacbm
from adacbm.files import digest
from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.store import RunStore
from adacbm.tracking.entries import Entry
from adacbm.tracking.privacy import public_plan

EXAMPLES_FORMAT = 1
INDEX_FORMAT = 1
INDEX_FILE = "index.json"


def figures(plan: PlanRecord, store: RunStore) -> list[Path]:
    return sorted(store.sweep_folder(plan.name).glob("*.png"))


def examples_file(plan: PlanRecord, store: RunStore) -> Path:
    """The pictures that it names lie beside it."""
    return store.sweep_folder(plan.name) / "examples" / "examples.json"


def has_examples(plan: PlanRecord, store: RunStore) -> bool:
    return plan.wandb.log_examples and examples_file(plan, store).is_file()


def can_save_view() -> bool:
    return importlib.util.find_spec("wandb_workspaces") is not None


def summary_digest(plan: PlanRecord, store: RunStore, entries: Sequence[Entry]) -> str:
    """Changes whenever the summary run would."""
    files = figures(plan, store) + ([examples_file(plan, store)] if has_examples(plan, store) else [])
    return digest(
        [
            dataclasses.asdict(public_plan(plan)) | {"wandb": None},
            sorted(entry.key for entry in entries),
            {path.name: digest(path.read_bytes()) for path in files},
            adacbm.__version__,
        ]
    )
