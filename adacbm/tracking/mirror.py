"""The driver's side of the W&B mirror. Nothing here holds up training, and no failure here costs a run."""

import functools
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

from adacbm.errors import describe
from adacbm.interrupts import uninterrupted
from adacbm.runs.plan_record import Member, PlanRecord
from adacbm.runs.store import RunStore
from adacbm.terminal import progress
from adacbm.tracking.courier import Courier
from adacbm.tracking.entries import Entry, entry_for
from adacbm.tracking.process import WandbFailure
from adacbm.tracking.receipts import Receipt

EXIT_SECONDS = 120  # How long a launch waits for a server once training is over.
PAUSE_SECONDS = 60  # After a failure. What is passed over meanwhile is sent at the end.


@dataclass(frozen=True)
class MirrorReport:
    sweep: str = ""
    receipts: list[Receipt] = field(default_factory=list)
    """Of the sweep's stored runs."""
    summary: Receipt | None = None
    lacking: int = 0
    problem: str | None = None

    @property
    def offline_runs(self) -> int:
        return sum(receipt.offline_folder is not None for receipt in self.receipts)


@dataclass
class _InFlight:
    entry: Entry
    curve: list[dict[str, float]] = field(default_factory=list)
    is_queued: bool = False


class Mirror:
    """Every call but `finish` returns at once.

    With `is_sync`, the server is asked what it has whatever the receipts say, and may take as long as it needs.
    """

    def __init__(self, plan: PlanRecord, store: RunStore, is_sync: bool = False) -> None:
        self._sweep, self._store, self._is_sync = plan.name, store, is_sync
        self._courier = Courier(plan, store, trust_receipts=not is_sync)
        self._sender = ThreadPoolExecutor(max_workers=1)
        self._in_flight: dict[tuple[str, bool], _InFlight] = {}
        self._sent: dict[str, Receipt] = {}
        self._summary: Receipt | None = None
        self._problem: str | None = None
        self._paused_until = -math.inf
        mode = plan.wandb.mode
        self._is_off = mode == "disabled" or (mode == "auto" and os.environ.get("WANDB_MODE") == "disabled")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            self._sender.shutdown(wait=False, cancel_futures=True)
            self._courier.close()
            self._sender.shutdown()

    def epoch(self, member: Member, attempt: str, row: dict[str, float]) -> None:
        if self._is_off or self._courier.is_offline:
            return
        if (name := (member.run_id, member.is_candidate)) not in self._in_flight:
            self._in_flight[name] = _InFlight(entry_for(self._sweep, member, attempt))
        run = self._in_flight[name]
        if run.curve and row["epoch"] <= run.curve[-1]["epoch"]:
            return  # It has begun again, and W&B's history only grows.
        run.curve.append(row)
        if not run.is_queued:
            run.is_queued = True
            self._sender.submit(self._extend_curve, run)

    def abandon(self, member: Member, attempt: str, why: str) -> None:
        if run := self._in_flight.pop((member.run_id, member.is_candidate), None):
            self._submit(lambda: self._courier.abandon(run.entry, run.curve, why))

    def send(self, member: Member) -> None:
        if run := self._in_flight.pop((member.run_id, member.is_candidate), None):
            run.curve = []  # What is still queued of it will come from the store.
        if not self._is_off:
            self._submit(lambda: self._send_if_new(member))

    def finish(self, plan: PlanRecord) -> MirrorReport:
        if self._is_off:
            return MirrorReport()
        members = plan.members() + plan.candidate_members()
        entries = [entry for member in members if (entry := self._stored_entry(member))]
        jobs = [self._submit(functools.partial(self._send, entry)) for entry in entries]
        jobs.append(self._submit(lambda: self._conclude(plan, entries)))
        deadline = time.monotonic() + EXIT_SECONDS
        with progress("Sending to W&B", len(jobs)) as bar:
            for job in jobs:
                has_limit = not (self._is_sync or self._courier.is_offline)
                try:
                    job.result(deadline - time.monotonic() if has_limit else None)
                except TimeoutError:
                    self._problem = f"it needed more than {EXIT_SECONDS} seconds after training"
                    break
                bar.advance(1)
        receipts = [receipt for entry in entries if (receipt := self._known_receipt(entry))]
        summary, lacking = self._summary, len(entries) - len(receipts)
        return MirrorReport(plan.name, receipts, summary, lacking, None if summary else self._problem)

    def _known_receipt(self, entry: Entry) -> Receipt | None:
        return self._sent.get(entry.key) or self._courier.earlier_receipt(entry.key)

    def _stored_entry(self, member: Member) -> Entry | None:
        result = self._store.result(member.run_id)
        return entry_for(self._sweep, member, result["attempt"]) if result else None

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        return self._sender.submit(self._attempt, job)

    def _attempt(self, job: Callable[[], None]) -> None:
        if time.monotonic() < self._paused_until:
            return
        try:
            job()
        except Exception as error:
            self._problem = str(error) if isinstance(error, WandbFailure) else describe(error)
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            self._courier.end_worker()

    def _extend_curve(self, run: _InFlight) -> None:
        run.is_queued = False
        if run.curve:
            self._attempt(lambda: self._courier.extend_curve(run.entry, run.curve))

    def _send_if_new(self, member: Member) -> None:
        """Two cells may share a run. Which of them names it is settled at the end."""
        if (entry := self._stored_entry(member)) and not self._courier.has_sent(entry.key):
            self._send(entry)

    def _send(self, entry: Entry) -> None:
        self._sent[entry.key] = self._courier.send(entry)

    def _conclude(self, plan: PlanRecord, entries: list[Entry]) -> None:
        # A summary that names a run that W&B lacks would mislead `pull`.
        if all(entry.key in self._sent for entry in entries):
            self._summary = self._courier.conclude(plan, entries)
