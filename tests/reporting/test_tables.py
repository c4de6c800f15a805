import csv
import io
import shutil
import subprocess

import pytest

from adacbm.files import write_json
from adacbm.reporting.formats import as_csv, as_latex, as_markdown
from adacbm.reporting.table_files import write_tables
from adacbm.reporting.tables import make_table
from adacbm.runs.plan_record import Cell, DataSummary, PlanRecord, TableSpec, WandbSettings
from adacbm.runs.results import Results
from adacbm.runs.store import RunStore

BY_POSITION = TableSpec(["dataset"], ["adapter.position"])
HOSTILE = "[a]_50% & <b>|{c}\\ ~^$#*"


def stored(out, keys, cells, tables=(BY_POSITION,)):
    """`cells` maps values on the axes to each seed's accuracy: a number, "failed" or None."""
    store, planned = RunStore(out), []
    for number, (values, seeds) in enumerate(cells.items()):
        axes = dict(zip(keys, values, strict=True))
        run_ids = [f"{number}-{seed}" for seed in range(len(seeds))]
        planned.append(Cell(axes, {"dataset": "skin", "encoder": "clip-l14"} | axes, "data", run_ids))
        for run_id, accuracy in zip(run_ids, seeds, strict=True):
            if accuracy == "failed":
                store.save_failure(run_id, "diverged")
            elif accuracy is not None:
                metrics = {"test/accuracy": accuracy, "val/accuracy": 1 - accuracy, "val/loss": 1 - accuracy}
                write_json(
                    store.folder(run_id) / "result.json", {"format": 1, "metrics": metrics, "concepts": 4}
                )
    axes = {key: list(dict.fromkeys(values[at] for values in cells)) for at, key in enumerate(keys)}
    data = {"data": DataSummary("skin", True, "", {"test": {"a": 3, "b": 1}}, ["a leak."])}
    seeds = list(range(len(run_ids)))
    plan = PlanRecord(
        "s", "", axes, seeds, "val/accuracy", list(tables), WandbSettings(), {}, {}, data, planned
    )
    return Results(plan, store)


@pytest.fixture
def results(tmp_path):
    cells = {
        ("image",): [0.7, 0.8, 0.9],
        ("text",): [0.5, "failed", None],
        ("both",): ["failed"] * 3,
        ("none",): [None] * 3,
    }
    return stored(tmp_path, ["adapter.position"], cells)


def test_an_entry_is_the_mean_and_sample_deviation_and_says_what_it_lacks(results):
    table = make_table(results, BY_POSITION)
    assert table.as_text() == [
        ["dataset", "image", "text", "both", "none", "largest class"],
        ["skin", "80.0 ± 10.0", "50.0 (1 of 3)", "failed", "pending", "75.0"],
    ]
    assert "skin is synthetic" in " ".join(table.notes)
    assert "skin: a leak." in table.notes


def test_a_loss_is_no_percentage(results):
    table = make_table(results, TableSpec(["adapter.position"], [], "val/loss"))
    assert (table.title, table.as_text()[1]) == ("Validation loss", ["image", "0.200 ± 0.100", "–"])


def test_an_axis_that_is_left_out_nests_in_the_rows(tmp_path):
    cells = {
        (5, "image", "a"): [0.1],
        (5, "image", "b"): [0.2],
        (9, "image", "a"): [0.3],
        (9, "text", "b"): [0.4],
    }
    table = make_table(stored(tmp_path, ["concepts.k", "adapter.position", "dataset"], cells), BY_POSITION)
    assert [row[:4] for row in table.as_text()] == [
        ["dataset", "concepts.k", "image", "text"],
        ["a", "5", "10.0", "–"],
        ["a", "9", "30.0", "–"],
        ["b", "5", "20.0", "–"],
        ["b", "9", "–", "40.0"],
    ]


def test_each_format_has_the_figures(results):
    table = make_table(results, BY_POSITION)
    assert "| skin    | 80.0 ± 10.0 | 50.0 (1 of 3) | failed | pending |" in as_markdown(table)
    assert r"skin    & 80.0 $\pm$ 10.0 & 50.0 (1 of 3) & failed & pending &" in as_latex(table)
    (row,) = csv.DictReader(io.StringIO(as_csv(table)))
    assert [row[f"image {figure}"] for figure in ("mean", "std", "runs")] == ["80.0", "10.0", "3"]
    assert (row["text std"], row["both mean"]) == ("", "")


def test_users_text_stays_text(tmp_path):
    table = make_table(
        stored(tmp_path, ["dataset", "adapter.position"], {(HOSTILE, "=1+1"): [0.5]}), BY_POSITION
    )
    assert r"\[a\]\_50% \& \<b\>\|{c}\\ \~^\$\#\*" in as_markdown(table)
    assert r"{[}a]\_50\% \& \textless{}b\textgreater{}\textbar{}\{c\}\textbackslash{}" in as_latex(table)
    assert "'=1+1 mean" in as_csv(table)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    cells = {("plain", HOSTILE): [0.5, 0.6], (HOSTILE, "größer"): [0.5, None]}
    table = as_latex(make_table(stored(tmp_path, ["dataset", "adapter.position"], cells), BY_POSITION))
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{table}\\end{{document}}\n", "utf-8")
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert compiled.returncode == 0, compiled.stdout[-1000:]


def test_a_table_that_the_sweep_no_longer_has_is_removed_and_the_users_files_are_not(tmp_path):
    cells = {("image",): [0.5]}
    write_tables(stored(tmp_path, ["adapter.position"], cells, [BY_POSITION, TableSpec([], [], "val/loss")]))
    (tmp_path / "sweeps/s/table1_edited.tex").touch()
    write_tables(stored(tmp_path, ["adapter.position"], cells))
    assert sorted(path.name for path in (tmp_path / "sweeps/s").iterdir()) == [
        "table1_edited.tex",
        *(f"table1_test_accuracy.{suffix}" for suffix in ("csv", "md", "tex")),
    ]
