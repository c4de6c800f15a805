"""`adacbm data list | fetch | check | embed`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adacbm.cli import options
from adacbm.config import RunSettings, SplitSettings
from adacbm.errors import Absent, InputError, counted, suggest
from adacbm.files import absolute, shown
from adacbm.terminal import say, warn

if TYPE_CHECKING:
    from adacbm.data.dataset import Dataset

app = typer.Typer(help="List, fetch, check and encode datasets.", no_args_is_help=True, rich_markup_mode=None)

DatasetName = Annotated[
    str, typer.Argument(metavar="DATASET", help="A name, a folder, a manifest or a features file.")
]


@app.command("list")
def list_datasets(
    data_root: options.DataRoot = options.DEFAULT_DATA_ROOT, sweep: options.NamesFrom = None
) -> None:
    """Say which datasets are here, and how to get the rest."""
    from adacbm.data.inventory import inventory
    from adacbm.sweep.reader import read_sweep

    entries = inventory(data_root.expanduser(), read_sweep(sweep).datasets if sweep else {})
    say(f"Data root: {shown(data_root)}")
    for entry in entries:
        say(f"\n{entry.name}: {entry.state}", style="bold")
        for line in entry.details:
            say(f"  {line}")


@app.command()
def fetch(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="bccd, ham10000, eyepacs, or paper for the paper's pools and split. Default: all of them.",
        ),
    ] = None,
    data_root: options.DataRoot = options.DEFAULT_DATA_ROOT,
) -> None:
    """Download public datasets (3 GB in all). For EyePACS, print the steps."""
    from adacbm.data import addresses, downloads, eyepacs

    data_root = data_root.expanduser()
    for name in names or [*addresses.downloads(), "eyepacs"]:
        try:
            downloads.fetch(name, data_root)
        except Absent:
            say(f"{name} needs a Kaggle login, so adacbm can't fetch it:")
            for number, step in enumerate(eyepacs.steps_to_get(data_root), start=1):
                say(f"  {number}. {step}")
        else:
            say(f"{name} is ready.")


@app.command()
def check(
    dataset: DatasetName,
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[split.KEY=VALUE]...", help="Such as split.source=paper.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Freeze the split as a manifest.")
    ] = None,
    data_root: options.DataRoot = options.DEFAULT_DATA_ROOT,
    sweep: options.NamesFrom = None,
) -> None:
    """Count images by class and split, and look for leaks and identical files."""
    from adacbm.cli.grids import print_grid
    from adacbm.data.findings import count_table, findings
    from adacbm.data.frozen_split import write_frozen_split
    from adacbm.data.splits import split_dataset

    target = to and _output(to, ".csv")
    split = _split_settings(settings or [])
    data = split_dataset(_open(dataset, data_root, sweep), split, data_root.expanduser())
    sizes = f"{counted(len(data.dataset.examples), 'image')}, {len(data.dataset.classes):,} classes"
    say(f"{data.dataset.name}: {sizes}, split.source={split.source}\n", style="bold")
    print_grid(count_table(data), labels=1)
    say()
    for line in findings(data):
        say(line)
    if target:
        write_frozen_split(target, data)
        say(f"\nWrote {shown(target)}. Name it as the dataset to train on this very split.")


@app.command()
def embed(
    dataset: DatasetName,
    to: Annotated[Path, typer.Option(metavar="FILE.npz", help="The features file to write.")],
    encoder: Annotated[
        str, typer.Option(metavar="NAME", help="A short name, open_clip:ARCH/TAG, hf:REPO or a folder.")
    ] = RunSettings.encoder,
    data_root: options.DataRoot = options.DEFAULT_DATA_ROOT,
    sweep: options.NamesFrom = None,
) -> None:
    """Encode a dataset's images into a features file, which trains without them."""
    from adacbm.data.dataset import Embeddings
    from adacbm.data.features_file import write_features_file
    from adacbm.encoders.embedder import Embedder
    from adacbm.encoders.sources import find_encoder, is_encoder_name

    target = _output(to, ".npz")
    source = find_encoder(encoder if is_encoder_name(encoder) else str(absolute(encoder)))
    images = _open(dataset, data_root, sweep)
    if isinstance(images.content, Embeddings):
        raise InputError(f"{images.name}: is encoded already, by {images.content.encoder}. Name its images.")
    write_features_file(target, images, Embeddings(source.name, Embedder(source).images(images)))
    say(f"Wrote {shown(target)}: {counted(len(images.examples), 'image')}, encoded with {source.name}.")


def _open(name: str, data_root: Path, sweep: Path | None) -> "Dataset":
    from adacbm.data.catalog import BUILT_IN, open_dataset
    from adacbm.sweep.reader import read_sweep

    own = read_sweep(sweep).datasets if sweep else {}
    try:
        known = name in own or name in BUILT_IN
        dataset = open_dataset(name if known else str(absolute(name)), data_root.expanduser(), own)
    except Absent as absent:
        raise Absent(name, absent.reason) from absent
    for note in dataset.notes:
        warn(f"{dataset.name}: {note}")
    return dataset


def _split_settings(arguments: list[str]) -> SplitSettings:
    declared, values = SplitSettings.declared(), {}
    for key, _, text in (argument.partition("=") for argument in arguments):
        if key not in declared:
            raise InputError(f"{key}: is no setting of the split. {suggest(key, declared)}")
        try:
            values[key] = declared[key].parse(text)
        except ValueError as error:
            raise InputError(f"{key}: {error}") from error
    return SplitSettings.read(values)


def _output(path: Path, suffix: str) -> Path:
    if path.suffix.lower() != suffix or absolute(path).is_dir():
        raise InputError(f"--to: must name a {suffix} file, not '{path}'.")
    return absolute(path)
