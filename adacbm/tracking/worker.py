"""The process that talks to W&B. Each line of JSON that it reads is a call, and gets one line in answer."""

import json
import os
import pkgutil
import queue
import shutil
import signal
import sys
import threading
import traceback

import psutil

from adacbm.errors import InputError, describe
from adacbm.tracking.process import kill_children


def serve(target: str, scratch: str) -> None:
    """The first call, `start`, makes the object that answers the others."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.chdir(scratch)
    calls: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(calls, scratch), daemon=True).start()
    served = None
    answer: dict[str, object]
    while True:
        method, *arguments = json.loads(calls.get())
        try:
            if method == "start":
                served, answer = pkgutil.resolve_name(target)(*arguments), {"value": None}
            else:
                answer = {"value": getattr(served, method)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            answer = {"error": str(error) if isinstance(error, InputError) else describe(error)}
        print(json.dumps(answer), file=answers, flush=True)


def _listen(calls: queue.SimpleQueue[str], scratch: str) -> None:
    """The calls end when the caller does, even by SIGKILL. Then so do we, whatever the client is waiting for."""
    for line in sys.stdin:
        calls.put(line)
    kill_children(psutil.Process())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Windows, Ctrl-C reaches even a session of its own.
    serve(*sys.argv[1:])
