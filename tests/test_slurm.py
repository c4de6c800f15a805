"""The batch script on one node, with stand-ins for Slurm's commands and for the sweep."""

import os
import shutil
from pathlib import Path

import pytest

from tests.processes import Launch, wait_until

SCRIPT = Path(__file__).parents[1] / "launch/slurm.sbatch"
SWEEP_THAT_STOPS_SLOWLY = """
trap 'sleep 0.3; touch stopped; exit 130' TERM
echo "$HF_HUB_OFFLINE $*" > started
[ "$2" = fails.yaml ] && exit 1
while true; do sleep 0.05; done
"""

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


def job(workspace, sweep, state="RUNNING"):
    commands = {
        "adacbm": SWEEP_THAT_STOPS_SLOWLY,
        "squeue": f"echo {state}",
        "scontrol": 'ls stopped && echo "$*" > asked',
    }
    for name, body in commands.items():
        (workspace / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (workspace / name).chmod(0o755)
    return Launch(
        SCRIPT, sweep, "seeds=2", program="bash", PATH=f"{workspace}:{os.environ['PATH']}", SLURM_JOB_ID="7"
    )


@pytest.mark.parametrize(("state", "requeued"), [("RUNNING", True), ("COMPLETING", False)])
def test_the_time_limit_stops_the_sweep_and_requeues_but_scancel_does_not(workspace, state, requeued):
    with job(workspace, "long.yaml", state) as launch:
        wait_until(lambda: Path("started").exists() and Path("started").read_text())
        launch.process.terminate()
        assert launch.finish() == 130
    assert Path("started").read_text() == "1 sweep long.yaml seeds=2\n"
    assert [path.read_text() for path in workspace.glob("asked")] == ["requeue 7\n"] * requeued


def test_a_requeued_job_does_not_force_again(workspace, monkeypatch):
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    with job(workspace, "--force"):
        wait_until(lambda: Path("started").exists() and Path("started").read_text())
    assert Path("started").read_text() == "1 sweep seeds=2\n"


def test_the_job_ends_with_the_sweeps_status(workspace):
    with job(workspace, "fails.yaml") as launch:
        assert launch.finish() == 1
    assert not Path("asked").exists()
