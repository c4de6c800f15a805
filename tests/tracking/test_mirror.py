import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from adacbm.files import read_csv
from tests.tracking.stand_in import serving


@pytest.fixture
def launch(adacbm, tiny_sweep):
    sweep = tiny_sweep(
        "seeds: 1\nwandb: {mode: auto, project: skin}\ngrid: {adapter.position: [image, text]}"
    )
    return lambda *more: adacbm("sweep", sweep, "--executor", "local", *more)


@pytest.fixture
def server(monkeypatch):
    with serving() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
        yield server


def offline_runs():
    return sorted(Path("outputs/wandb").glob("offline-run-*"))


def test_a_user_who_is_logged_in_gets_each_run_online(launch, server, workspace):
    result = launch()
    assert (result.status, result.err) == (0, "")
    assert f"{server.url}/lab/skin" in result.out
    rows = {row["run_id"]: row for row in read_csv(Path("outputs/sweeps/tiny/results.csv"))}
    assert sorted(run["displayName"] for run in server.runs.values()) == [
        "position=image seed=0",
        "position=text seed=0",
    ]
    for name, run in server.runs.items():
        config = {key: entry["value"] for key, entry in json.loads(run["config"]).items()}
        row, folder = rows[config["run_id"]], Path("outputs/runs") / config["run_id"]
        assert (run["groupName"], run["project"]) == ("tiny", "skin")
        assert config.keys() >= json.loads((folder / "config.json").read_text())["settings"].keys()
        assert (config["dataset"], config["concepts.pool"], config["train.lr"]) == (
            "tiny.npz",
            "pool.csv",
            0.02,
        )

        curve = [
            (step["epoch"], step["val/loss"])
            for step in server.streams[name, "wandb-history.jsonl"]
            if "val/loss" in step
        ]
        assert curve == [
            (int(epoch["epoch"]), float(epoch["val/loss"])) for epoch in read_csv(folder / "history.csv")
        ]
        summary = server.streams[name, "wandb-summary.json"][-1]
        for metric in ("test/accuracy", "test/auroc", "train/loss"):
            assert summary[metric] == float(row[metric])
        table = json.loads(server.uploads[f"/{name}/{summary['concepts']['path']}"])
        assert [line[1] for line in table["data"]] == [
            line["concept"] for line in read_csv(folder / "concepts.csv")
        ]
    for private in (str(workspace), sys.prefix, socket.gethostname() + '"', "scan-", "patient-"):
        assert private.encode() not in server.everything

    sent = server.everything
    assert launch().status == 0
    assert server.everything == sent


def test_without_a_login_runs_are_kept_offline_once_for_each_sweep_and_attempt(launch):
    result = launch()
    assert (result.status, result.err) == (0, "")
    assert "2 offline runs" in result.out
    first = offline_runs()
    (log,) = first[0].glob("*.wandb")
    records = subprocess.check_output(
        [sys.executable, "-m", "wandb", "leet", "inspect", "--json", log], text=True
    )
    assert "test/balanced_accuracy" in records
    assert " seed=0" in records

    launch()
    assert offline_runs() == first
    launch("--name", "other")
    launch("--force")
    assert len(offline_runs()) == 6


def test_offline_runs_go_online_after_a_login(launch, server):
    launch("wandb.mode=offline")
    assert (len(offline_runs()), server.everything) == (2, b"")
    assert "0 to train" in launch().out
    assert (len(offline_runs()), len(server.runs)) == (0, 2)


@pytest.mark.parametrize("fault", ["refuses", "hangs", "no login"])
def test_a_wandb_failure_costs_no_run_and_a_relaunch_makes_it_good(launch, server, monkeypatch, fault):
    children = set(psutil.Process().children(recursive=True))
    with monkeypatch.context() as broken:
        if fault == "no login":
            broken.delenv("WANDB_API_KEY")
        else:
            broken.setattr(server, fault, True)
        if fault == "hangs":
            broken.setattr("adacbm.tracking.mirror.PATIENCE_SECONDS", 4)
        result = launch("wandb.mode=online")
    assert result.status == 0
    assert "Trained 2 runs" in result.out
    assert result.err.startswith("Warning: W&B lacks 2 runs")
    assert "Traceback" not in result.err
    assert set(psutil.Process().children(recursive=True)) <= children

    assert launch().err == ""
    assert len(server.runs) == 2


def test_disabled_writes_nothing(launch):
    assert "W&B" not in launch("wandb.mode=disabled").out
    assert not Path("outputs/wandb").exists()
