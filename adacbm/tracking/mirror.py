"""The driver's side of the W&B mirror.

The client runs in a process of its own. So it can't prompt, print or hold up training, and it can always be ended.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

import psutil

from adacbm.errors import describe
from adacbm.files import absolute
from adacbm.interrupts import uninterrupted
from adacbm.runs.plan_record import Member, PlanRecord
from adacbm.runs.store import RunStore
from adacbm.terminal import progress
from adacbm.tracking.receipts import Receipt, read_receipt, wandb_folder, wandb_id

PATIENCE_SECONDS = 45  # For one run, once training is over. The client's own timeouts come first.


@dataclass
class MirrorReport:
    receipts: list[Receipt] = field(default_factory=list)
    problem: str | None = None
    """After the first, nothing more is sent: a relaunch sends the rest."""

    @property
    def has_offline_runs(self) -> bool:
        return any(receipt.mode == "offline" for receipt in self.receipts)


class Mirror:
    def __init__(self, plan: PlanRecord, store: RunStore) -> None:
        self._plan, self._store = plan, store
        self._sender = ThreadPoolExecutor(max_workers=1)
        self._sending: list[Future[None]] = []
        self._worker: subprocess.Popen[str] | None = None
        self._starting = threading.Lock()
        self._closed = False
        self._scratch = tempfile.TemporaryDirectory(prefix="wandb", ignore_cleanup_errors=True)
        self._report = MirrorReport()
        mode = plan.wandb.mode
        self._is_off = mode == "disabled" or (mode == "auto" and os.environ.get("WANDB_MODE") == "disabled")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            with self._starting:
                self._closed = True
            if self._worker:
                _end(self._worker)
            self._sender.shutdown(cancel_futures=True)
            if self._worker:
                with contextlib.suppress(OSError):
                    self._worker.__exit__(None, None, None)
            self._scratch.cleanup()

    def epoch(self, member: Member, attempt: str, row: dict[str, float]) -> None:
        """Returns at once."""

    def abandon(self, member: Member, attempt: str, why: str) -> None:
        """Returns at once."""

    def send(self, member: Member) -> None:
        """Returns at once."""
        if not self._is_off:
            self._sending.append(self._sender.submit(self._send_now, member.run_id))

    def finish(self, plan: PlanRecord) -> MirrorReport:
        waiting = [future for future in self._sending if not future.done()]
        with progress("Sending to W&B", len(waiting)) as bar:
            for future in waiting:
                try:
                    future.result(PATIENCE_SECONDS)
                except TimeoutError:
                    self._report.problem = f"it gave no answer in {PATIENCE_SECONDS} seconds"
                    break
                bar.advance(1)
        return self._report

    def _send_now(self, run_id: str) -> None:
        if self._report.problem:
            return
        try:
            receipt = read_receipt(self._store, wandb_id(self._plan, self._store, run_id))
            if receipt and receipt.mode in ("online", self._plan.wandb.mode):
                answer = vars(receipt)
            else:
                answer = json.loads(self._ask_worker(run_id) or '{"error": "its process ended"}')
        except Exception as error:
            answer = {"error": describe(error)}
        if "error" in answer:
            self._report.problem = self._report.problem or answer["error"]
        else:
            self._report.receipts.append(Receipt(**answer))

    def _ask_worker(self, run_id: str) -> str:
        with self._starting:
            if self._closed:
                return ""
            worker = self._worker = self._worker or self._start_worker()
        assert worker.stdin and worker.stdout
        with contextlib.suppress(BrokenPipeError):  # It has said why, and that can still be read.
            print(run_id, file=worker.stdin, flush=True)
        return worker.stdout.readline()

    def _start_worker(self) -> "subprocess.Popen[str]":
        folder = absolute(wandb_folder(self._store))
        folder.mkdir(parents=True, exist_ok=True)
        environment = os.environ | {
            "WANDB_ERROR_REPORTING": "false",
            "TMPDIR": self._scratch.name,  # A process that is ended can't clear its own.
            # Or W&B would keep files in the home folder.
            "WANDB_DIR": str(folder.parent),
            "WANDB_DATA_DIR": str(folder / "data"),
            "WANDB_CACHE_DIR": str(folder / "cache"),
        }
        with (folder / "mirror.log").open("a") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "adacbm.tracking.worker", str(folder.parent), self._plan.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=environment,
                start_new_session=True,  # Out of reach of the terminal and its Ctrl-C.
            )


def _end(worker: "subprocess.Popen[str]") -> None:
    """With the service that the client started. A run that was cut short has no receipt, and is sent again."""
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(worker.pid)
        parent.suspend()  # So that it starts no child that we would miss.
        for process in [*parent.children(recursive=True), parent]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
