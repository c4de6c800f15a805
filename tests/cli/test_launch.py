import subprocess
import sys
from pathlib import Path

import pytest

from adacbm.files import read_csv
from tests import tiny

LOCAL = ("--executor", "local")
CHECKOUT = Path(__file__).parents[2]


def test_a_dry_run_lists_cells_and_departures_and_writes_nothing(adacbm, tiny_sweep):
    result = adacbm("sweep", tiny_sweep(), "--dry-run", "concepts.k=3,5")
    assert "4 cells × 2 seeds = 8 runs, 8 to train" in result.out
    assert result.out.count("train.epochs=4 train.lr=0.02") == 4
    assert not Path("outputs").exists()


@pytest.mark.parametrize("sweep", sorted((CHECKOUT / "sweeps").rglob("*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_sweep_plans_with_nothing_at_hand(adacbm, sweep):
    done = adacbm("sweep", sweep, "--dry-run")
    if sweep.parent.name == "paper":
        assert (done.status, "adacbm data fetch bccd" in done.err) == (2, True)
    else:
        assert done.status == 0


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sweep", "tiny.yaml", "gone.yaml"], "there is no file gone.yaml"),
        (["sweep", "tiny.yaml", "tiny.yaml"], "two of the sweeps are called 'tiny'"),
        (["sweep", "seeds=1"], "names no sweep file"),
        (["sweep", "tiny.npz"], "tiny.npz"),
        (["sweep", "tiny.yaml", "concepts.pool=bundled"], "no such pool for tiny.npz"),
        (["sweep", "tiny.yaml", "--out", "pool.csv"], "pool.csv"),
        (["sweep", "tiny.yaml", "--name", "../up"], "--name: must be"),
        (["train", "concepts.k=1,2"], "`train` runs one cell"),
        (["report", "tiny"], "has no sweep called 'tiny'"),
    ],
)
def test_bad_input_gets_one_message_and_no_work(adacbm, tiny_sweep, arguments, expected):
    tiny_sweep()
    result = adacbm(*arguments)
    assert result.status == 2
    (message,) = result.err.splitlines()
    assert expected in message
    assert not Path("outputs").exists()


def test_overrides_leave_the_plain_sweeps_tables_alone_and_report_remakes_them(adacbm, tiny_sweep):
    adacbm("sweep", tiny_sweep(), *LOCAL)
    tables = {path: path.read_text() for path in Path("outputs/sweeps/tiny").glob("table*")}
    assert len(tables) == 3
    adacbm("sweep", "tiny.yaml", "train.epochs=1", *LOCAL)
    assert Path("outputs/sweeps/tiny-train.epochs=1/results.csv").is_file()
    for path, text in tables.items():
        assert path.read_text() == text
        path.unlink()
    Path("tiny.npz").unlink()
    subprocess.run(
        [sys.executable, CHECKOUT / "reports/ablation_tables.py", "tiny", "--only", "tables"],
        check=True,
        capture_output=True,
    )
    assert {path: path.read_text() for path in tables} == tables


def test_users_text_stays_text_in_the_terminal_and_in_spreadsheets(adacbm, tiny_sweep):
    sweep = tiny_sweep('variants: {"[red]=x\\e[2J": {concepts.selection: all}}')
    tiny.write_pool(phrases={name: [f"=HYPERLINK({number})"] for number, name in enumerate(tiny.CLASSES)})
    result = adacbm("sweep", sweep, *LOCAL)
    assert r"[red]=x\x1b[2J" in result.out
    assert "\x1b" not in result.out
    concepts = next(Path("outputs/runs").glob("*/concepts.csv"))
    assert "apple,'=HYPERLINK(0)," in concepts.read_text()
    assert read_csv(concepts)[0]["concept"] == "=HYPERLINK(0)"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["sweep", "tiny.yaml", "--dry-run"], ["sweep", "tiny.yaml"]]
)
def test_help_planning_and_a_relaunch_import_nothing_heavy(adacbm, tiny_sweep, arguments):
    adacbm("sweep", tiny_sweep(), *LOCAL)
    command = [sys.executable, "-X", "importtime", "-m", "adacbm", *arguments]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "wandb", "transformers", "open_clip", "sklearn"}
