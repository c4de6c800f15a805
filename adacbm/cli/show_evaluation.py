"""What `adacbm evaluate` found."""

from collections.abc import Sequence
from pathlib import Path

from adacbm.cli.grids import print_grid
from adacbm.cli.show_results import show_tables
from adacbm.errors import counted
from adacbm.evaluation.by_class import class_figures
from adacbm.evaluation.names import as_figure, metric_of, split_of
from adacbm.files import shown
from adacbm.reporting.model_card import class_rows
from adacbm.reporting.table_files import specs_of
from adacbm.reporting.tables import make_table
from adacbm.runs.evaluations import Evaluation
from adacbm.runs.results import Results
from adacbm.terminal import say, warn

NO_OVERLAP = "No image and no group of it is in the training data. Near-duplicates are not detected."


def show_model(evaluation: Evaluation, overlap: Sequence[str], to: Path | None) -> None:
    data = evaluation.data
    say(f"{data.name}: {counted(sum(data.counts[data.name].values()), 'image')}", style="bold")
    say()
    metrics = {key: value for key, value in evaluation.metrics.items() if value is not None}
    print_grid(
        [["metric", "value"], *([metric_of(key).title, as_figure(key, metrics[key])] for key in metrics)],
        labels=1,
    )
    say()
    by_class = {
        name: class_figures(evaluation.confusion, label) for label, name in enumerate(evaluation.classes)
    }
    print_grid(class_rows({"by_class": {"test": by_class}}, "test"), labels=1)
    say()
    _show_overlap(data.name, overlap)
    for caveat in data.caveats:
        if caveat not in overlap:
            say(f"{data.name}: {caveat}", style="dim")
    if to:
        say(f"Wrote {shown(to)}")


def show_sweep(results: Results, name: str, scored: int, overlaps: Sequence[Sequence[str]]) -> None:
    say(
        f"{results.plan.name}: scored {scored:,} of {counted(len(results.runs), 'run')} on {name}",
        style="bold",
    )
    show_tables(
        [make_table(results, spec) for spec in specs_of(results) if name in map(split_of, spec.metrics)]
    )
    _show_overlap(name, list(dict.fromkeys(sentence for sentences in overlaps for sentence in sentences)))
    say(f"Wrote the tables and results.csv in {shown(results.folder)}/")


def _show_overlap(name: str, sentences: Sequence[str]) -> None:
    for sentence in sentences:
        warn(f"{name}: {sentence}")
    if not sentences:
        say(f"{name}: {NO_OVERLAP}")
