"""What was sent from this store, so that a relaunch need not start the client to find out."""

import dataclasses
from dataclasses import dataclass

from adacbm.errors import InputError
from adacbm.files import digest, read_record, write_json
from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.store import RunStore
from adacbm.tracking.names import key_prefix, wandb_folder

FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    url: str | None = None
    """Of the sweep's page, for a run that is online."""
    offline_folder: str | None = None
    note: str | None = None
    """Why the page is not a saved view."""


class Receipts:
    """One for each key of a sweep. It holds for one project, and for the content that it was given for."""

    def __init__(self, plan: PlanRecord, store: RunStore) -> None:
        self._wandb_folder = wandb_folder(store)
        self._folder = self._wandb_folder / "sent" / key_prefix(plan.name)
        self._project = [plan.wandb.entity, plan.wandb.project]

    def read(self, key: str, content: object = None) -> Receipt | None:
        """Without `content`, any will do."""
        try:
            record = read_record(self._folder / f"{key}.json", FORMAT)
            receipt = Receipt(**record["receipt"])
            is_current = record["project"] == self._project and (
                not content or record["for"] == digest(content)
            )
        except (OSError, InputError, KeyError, TypeError):
            return None
        return (
            receipt if is_current and (self._wandb_folder / (receipt.offline_folder or "")).is_dir() else None
        )

    def write(self, key: str, content: object, receipt: Receipt) -> None:
        record = {"project": self._project, "for": digest(content), "receipt": dataclasses.asdict(receipt)}
        write_json(self._folder / f"{key}.json", {"format": FORMAT, **record})

    def discard(self, key: str) -> None:
        (self._folder / f"{key}.json").unlink(missing_ok=True)
