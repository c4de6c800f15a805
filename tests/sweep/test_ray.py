"""Each of these starts a real Ray, in a process of its own."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from adacbm.files import read_csv
from adacbm.sweep.executors.shares import usable_cpus
from tests.processes import Launch, wait_until

CHECKOUT = Path(__file__).parents[2]
QUICK_AND_ENDLESS = "grid: {train.epochs: [2, 3, 1000000]}\nseeds: 1\nwandb: {mode: offline}\nllms: {lab: {model: m, api_key_env: LAB_KEY}}"
PLUGIN_THAT_NO_WORKER_CAN_READ = """
import pathlib, torch
from adacbm import plugin
plugin.loss("mine")(lambda step, _: torch.nn.functional.cross_entropy(step.logits, step.labels, label_smoothing=0.1))
pathlib.Path(__file__).unlink(missing_ok=True)
"""


def statuses(out="outputs"):
    return [row["status"] for row in read_csv(Path(out) / "sweeps/tiny/results.csv")]


def finished_runs():
    return list(Path("outputs/runs").glob("[!.]*/result.json"))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_the_main_job_runs_with_nothing_at_hand_and_connects_to_loopback_alone(workspace):
    home = workspace.parent / "home"
    home.mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", "calls.txt"]
    command = [CHECKOUT / "launch/sweep.py", CHECKOUT / "sweeps/ablation_position.yaml", "train.epochs=2"]
    with Launch(
        *command, "--name", "main", under=strace, HOME=str(home), WANDB_BASE_URL="https://api.wandb.ai"
    ) as launch:
        assert launch.finish() == 0, launch.err
        assert launch.processes() == []
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', Path("calls.txt").read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert list(home.iterdir()) == []

    assert "Trained 15 runs" in launch.out
    assert "phantom is synthetic" in launch.out
    assert re.findall(r"Left out (\w+)", launch.out) == ["bccd", "ham10000", "eyepacs"]
    assert re.search(r"phantom( +\d+\.\d ± \d+\.\d){3} +25\.0", launch.out)
    assert [
        line for line in launch.err.splitlines() if not line.startswith(("Training: ", "Sending to W&B: "))
    ] == []
    assert len(list(Path("outputs/wandb").glob("offline-run-*"))) == 15 + 1, "the runs and their summary"


def test_ray_gives_the_results_of_the_local_executor_and_outlives_a_failed_run(adacbm, tiny_sweep):
    sweep = tiny_sweep("""
        plugins: mine.py
        grid: {train.lr: [1e12, 0.01, 0.02]}
        variants: {ours: {train.loss: cross_entropy}, other: {concepts.selection: random, train.loss: mine}}
    """)
    Path("mine.py").write_text(PLUGIN_THAT_NO_WORKER_CAN_READ)
    with Launch("-m", "adacbm", "sweep", sweep) as launch:
        assert launch.finish() == 1
    assert statuses() == ["failed"] * 4 + ["done"] * 8
    assert not Path("mine.py").exists()
    Path("mine.py").write_text(PLUGIN_THAT_NO_WORKER_CAN_READ)
    adacbm("sweep", sweep, "--executor", "local", "--out", "local")
    assert (
        Path("outputs/sweeps/tiny/results.csv").read_text()
        == Path("local/sweeps/tiny/results.csv").read_text()
    )


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
@pytest.mark.skipif(usable_cpus() < 2, reason="needs a second CPU, as the endless run starts first")
@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_ctrl_c_or_sigterm_keeps_the_finished_runs_and_leaves_no_process(adacbm, tiny_sweep, send, number):
    with Launch(
        "-m", "adacbm", "sweep", tiny_sweep(QUICK_AND_ENDLESS), OPENAI_API_KEY="secret", LAB_KEY="secret"
    ) as launch:
        wait_until(lambda: len(finished_runs()) == 2)
        workers = [one for one in launch.processes() if "ray::" in one.name()]
        assert workers
        assert not any("secret" in one.info["environ"].values() for one in workers)
        status = wait_until(lambda: "about" in (out := adacbm("status", "tiny").out) and out)
        assert "2 done, 1 pending, 0 failed" in status
        assert f"process {launch.process.pid}," in status
        assert f"process {launch.process.pid}," in adacbm("sweep", "tiny.yaml").err
        send(launch.process.pid, number)
        assert launch.finish() == 130
        assert launch.processes() == []
    assert "the same command resumes" in launch.err
    assert "Traceback" not in launch.err
    assert statuses() == ["done", "done", "pending"]
    assert "Not running. To resume: " in adacbm("status", "tiny").out
    assert "3 runs, 1 to train" in adacbm("sweep", "tiny.yaml", "--dry-run").out
