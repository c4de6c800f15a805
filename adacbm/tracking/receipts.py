"""Which stored runs W&B has already, so that none is sent twice."""

from dataclasses import dataclass
from pathlib import Path

from adacbm.files import digest, read_record, write_json
from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.store import RunStore

FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    mode: str
    """`online` or `offline`."""
    project_url: str | None = None


def wandb_folder(store: RunStore) -> Path:
    return store.out / "wandb"


def wandb_id(plan: PlanRecord, store: RunStore, run_id: str) -> str:
    """A W&B run has one group and its history only grows, so each sweep and each attempt needs its own."""
    attempt = (store.result(run_id) or {}).get("attempt")
    return digest([plan.wandb.entity, plan.wandb.project, plan.name, run_id, attempt])[:16]


def read_receipt(store: RunStore, mirror_id: str) -> Receipt | None:
    if not (path := _file(store, mirror_id)).is_file():
        return None
    content = read_record(path, FORMAT)
    return Receipt(content["mode"], content["project_url"])


def write_receipt(store: RunStore, mirror_id: str, receipt: Receipt) -> None:
    write_json(_file(store, mirror_id), {"format": FORMAT, **vars(receipt)})


def _file(store: RunStore, mirror_id: str) -> Path:
    return wandb_folder(store) / "sent" / f"{mirror_id}.json"
