"""Takes what W&B lacks to the client's process, which it starts only when there is something to take."""

import dataclasses
import os
import threading
from collections.abc import Sequence
from typing import Any

from adacbm.files import absolute
from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.store import RunStore
from adacbm.tracking.entries import Entry
from adacbm.tracking.names import SUMMARY, wandb_folder
from adacbm.tracking.process import WandbFailure, Worker, transfer_seconds
from adacbm.tracking.receipts import Receipt, Receipts
from adacbm.tracking.summary_files import can_save_view, summary_digest

MAX_LIVE_RUNS = 32  # The others' curves follow when there is room.

Curve = Sequence[dict[str, float]]


class Courier:
    """Its calls wait, within limits. Only `close` may come while another thread is in one."""

    def __init__(self, plan: PlanRecord, store: RunStore, trust_receipts: bool) -> None:
        self._plan, self._store = plan, store
        self._receipts, self._trust_receipts = Receipts(plan, store), trust_receipts
        mode = plan.wandb.mode
        self.is_offline = mode == "offline" or (mode == "auto" and not _may_be_logged_in())
        self._environment = dict(os.environ)  # While Ray starts, the home folder and the keys are hidden.
        self._worker: Worker | None = None
        self._epochs_sent: dict[str, int] = {}
        self._starting = threading.Lock()
        self._closed = False

    def extend_curve(self, entry: Entry, curve: Curve) -> None:
        if entry.key in self._epochs_sent or len(self._epochs_sent) < MAX_LIVE_RUNS:
            self._send_epochs(entry, curve)

    def abandon(self, entry: Entry, curve: Curve, why: str) -> None:
        self._send_epochs(entry, curve)
        if self._epochs_sent.pop(entry.key, None):
            self._ask("abandon", entry.key, why)

    def earlier_receipt(self, key: str, content: object = None) -> Receipt | None:
        """Does not wait, and may be called from any thread."""
        receipt = self._receipts.read(key, content) if self._trust_receipts else None
        return receipt if receipt and (receipt.url or self.is_offline) else None

    def has_sent(self, key: str) -> bool:
        return self._receipt(key, None) is not None

    def send(self, entry: Entry) -> Receipt:
        """Of a run that W&B has, only the name and the config are brought up to date."""
        content = dataclasses.asdict(entry)
        if receipt := self._receipt(entry.key, content):
            return receipt
        self._receipts.discard(SUMMARY)
        size = sum(path.stat().st_size for path in self._store.folder(entry.run_id).iterdir())
        receipt = Receipt(**self._ask("send", content, extra_seconds=transfer_seconds(size)))
        self._epochs_sent.pop(entry.key, None)
        self._receipts.write(entry.key, content, receipt)
        return receipt

    def conclude(self, plan: PlanRecord, entries: Sequence[Entry]) -> Receipt:
        """The summary run, with the aliases, tags and view. `entries` are all that the sweep has stored."""
        summary = summary_digest(plan, self._store, entries)
        content = [summary, can_save_view()]
        if receipt := self._receipt(SUMMARY, content):
            return receipt
        self._receipts.discard(SUMMARY)
        for wandb_id, superseded in self._ask("hold", [entry.key for entry in entries]):
            self._ask("mark", wandb_id, superseded)
        extra_seconds = self._ask("summary_seconds")
        receipt = Receipt(**self._ask("conclude", summary, extra_seconds=extra_seconds))
        self._receipts.write(SUMMARY, content, receipt)
        return receipt

    def end_worker(self) -> None:
        """The next call starts afresh. A run that was cut short has no receipt, and is sent again."""
        with self._starting:
            if self._worker:
                self._worker.end()
            self._worker, self._epochs_sent = None, {}

    def close(self) -> None:
        self._closed = True
        self.end_worker()

    def _send_epochs(self, entry: Entry, curve: Curve) -> None:
        if not self.is_offline:
            self._connected()
        if not self.is_offline and (rows := curve[(sent := self._epochs_sent.get(entry.key, 0)) :]):
            if not sent:
                self._receipts.discard(SUMMARY)  # Even if it is never stored, it supersedes an earlier try.
            self._ask("log_epochs", dataclasses.asdict(entry), rows, extra_seconds=len(rows) / 100)
            self._epochs_sent[entry.key] = sent + len(rows)

    def _receipt(self, key: str, content: object) -> Receipt | None:
        if not (self.is_offline or self.earlier_receipt(key, content)):
            self._connected()  # Only the client knows whether someone is logged in, or an offline copy will do.
        return self.earlier_receipt(key, content)

    def _ask(self, method: str, *arguments: object, extra_seconds: float = 0) -> Any:
        return self._connected().ask(method, *arguments, extra_seconds=extra_seconds)

    def _connected(self) -> Worker:
        with self._starting:
            if self._closed:
                raise WandbFailure("it was ended")
            if self._worker:
                return self._worker
            log = wandb_folder(self._store) / "mirror.log"
            worker = self._worker = Worker("adacbm.tracking.client.session:Session", log, self._environment)
        settings = dataclasses.asdict(self._plan.wandb)
        worker.ask("start", str(absolute(self._store.out)), self._plan.name, settings)
        while worker.ask("list_more"):
            pass
        self.is_offline = worker.ask("is_offline")
        return worker


def _may_be_logged_in() -> bool:
    """Spares a relaunch the seconds that it takes to ask the client."""
    netrc_files = [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]
    return any(map(os.environ.get, ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"))) or any(
        absolute(name).exists() for name in netrc_files
    )
