"""The process that talks to W&B. It reads a run id from each line, and answers each with a line of JSON."""

import json
import sys
from pathlib import Path

from adacbm.errors import describe
from adacbm.runs.plan_record import PlanRecord
from adacbm.runs.store import RunStore
from adacbm.tracking.client import choose_mode, send_run


def serve(out: Path, sweep: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    store = RunStore(out)
    try:
        plan = PlanRecord.load(store, sweep)
        runs = {member.run_id: (member.cell, member.seed) for member in plan.members()}
        mode = choose_mode(plan.wandb.mode)
        for run_id in map(str.strip, sys.stdin):
            receipt = send_run(plan, store, run_id, *runs[run_id], mode)
            print(json.dumps(vars(receipt)), file=answers, flush=True)
    except Exception as error:
        print(json.dumps({"error": describe(error)}), file=answers, flush=True)
        raise


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
