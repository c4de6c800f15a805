import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from adacbm.files import read_csv
from tests.processes import Launch, wait_until

CHECKOUT = Path(__file__).parents[2]
ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "0123456789abcdef" * 4,
    "SPT_NOENV": "1",
}


@pytest.fixture
def cluster():
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp") as scratch:
        command = [sys.executable, Path(__file__).with_name("two_nodes.py"), scratch]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | ON_LOOPBACK, cwd=scratch, **pipes) as process:

            def do(order):
                print(order, file=process.stdin, flush=True)
                assert process.stdout.readline() == "done\n"

            def training():
                """Each trial's node, which is known by its raylet."""
                workers = psutil.Process(process.pid).children(recursive=True)
                with contextlib.suppress(psutil.Error):
                    return [
                        one.ppid() for one in workers if "".join(one.cmdline()).startswith("ray::TrainRuns")
                    ]
                return []

            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield SimpleNamespace(address=address, do=do, training=training)


def test_trials_share_two_cards_and_the_sweep_outlives_a_node(cluster, tiny_sweep):
    sweep = tiny_sweep("base: {train.epochs: 500}\ngrid: {concepts.k: [1, 2, 3, 4]}")
    with Launch("-m", "adacbm", "sweep", sweep, RAY_ADDRESS=cluster.address, **ON_LOOPBACK) as launch:
        wait_until(
            lambda: (
                sorted(Counter(cluster.training()).values()) == [2, 2] or launch.process.poll() is not None
            )
        )
        cluster.do("lose a node")
        assert len(list(Path("outputs/runs").glob("*"))) < 8, "the node was lost too late to show anything"
        assert launch.finish() == 0, launch.err
    assert "on 2 GPUs of 2 nodes, 4 trials at a time" in launch.out
    assert [row["status"] for row in read_csv(Path("outputs/sweeps/tiny/results.csv"))] == ["done"] * 8
    assert "Traceback" not in launch.err

    cluster.do("add a node with other code")
    with Launch(
        "-m", "adacbm", "sweep", sweep, "--force", "--address", cluster.address, **ON_LOOPBACK
    ) as launch:
        assert launch.finish() == 2
    assert "has adacbm 0.0.1" in launch.err


def test_an_address_where_nothing_answers_is_refused(tiny_sweep):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with Launch("-m", "adacbm", "sweep", tiny_sweep(), "--address", address) as launch:
            assert launch.finish() == 2
    assert f"nothing answers at {address}" in launch.err


def test_a_search_survives_sigkill(workspace):
    with Launch(CHECKOUT / "benchmarks/kill_and_resume.py", "--kills", "2", "--seed", "1") as launch:
        assert launch.finish() == 0, launch.out + launch.err
    assert "After 2 kills" in launch.out
