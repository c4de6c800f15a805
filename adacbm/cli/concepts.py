"""`adacbm concepts generate`, and the group that `show` joins."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adacbm.cli import concepts_show, options
from adacbm.errors import InputError, counted, suggest
from adacbm.files import shown
from adacbm.terminal import say, warn

if TYPE_CHECKING:
    from adacbm.concepts.llm import Llm
    from adacbm.concepts.records import PoolRecord

app = typer.Typer(
    help="Generate, read and compare pools of concepts.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def generate(
    llm_name: Annotated[
        str, typer.Option("--llm", metavar="NAME", help="A name under `llms` in --sweep, or else a model's.")
    ],
    dataset_and_settings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATASET [KEY=VALUE]",
            help="Keys are those under `llms`, such as base_url=http://localhost:8000/v1 or context=dermoscopy.",
        ),
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Class names, in place of a dataset.")
    ] = None,
    sweep: options.NamesFrom = None,
    out: options.Out = options.DEFAULT_OUT,
    data_root: options.DataRoot = options.DEFAULT_DATA_ROOT,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the prompts, and send none.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the stored pool. A copy is kept.")] = False,
) -> None:
    """Have an LLM write a pool of phrases for each class. It is sent no image."""
    from adacbm.concepts.classes import dataset_or_its_classes, of_listed_classes
    from adacbm.concepts.generation import generate_pool, planned_record
    from adacbm.concepts.listing import of_pool
    from adacbm.concepts.places import PoolPlaces
    from adacbm.sweep.llms import llm_on_command_line
    from adacbm.sweep.reader import read_sweep

    words = dataset_and_settings or []
    names = [word for word in words if "=" not in word or Path(word).exists()]
    if len(names) + (classes is not None) != 1:
        raise InputError(
            "command line: name one dataset, or else its classes, as in --classes nevus,melanoma."
        )
    known = read_sweep(sweep) if sweep else None
    if known and known.llms and llm_name not in known.llms:
        raise InputError(f"--llm: {sweep} has no LLM '{llm_name}'. {suggest(llm_name, known.llms)}")
    listed = known.llms.get(llm_name) if known else None
    llm = llm_on_command_line(llm_name, [word for word in words if word not in names], listed)
    places = PoolPlaces(data_root.expanduser(), out.expanduser(), {llm_name: llm})
    if classes is None:
        dataset = dataset_or_its_classes(names[0], places.data_root, known.datasets if known else {})
    else:
        dataset = of_listed_classes(classes)

    path, record = planned_record(llm, dataset, places.out, force)
    if dry_run:
        _show_prompts(record, llm, path)
        return
    if record.unanswered:
        generate_pool(llm_name, dataset, places, force)
    else:
        say(f"{shown(path)} holds this pool already, so nothing was sent. --force replaces it.")
    concepts_show.show_counts(of_pool(str(path), dataset, places, with_dropped=True))
    file = shlex.quote(shown(path))
    say(f"\nRead or edit it: adacbm concepts show {file} --to pool.xlsx")
    say(f"Train on it:     concepts.pool={shlex.quote(llm_name) if llm == listed else file}")


def _show_prompts(record: "PoolRecord", llm: "Llm", path: Path) -> None:
    for prompt in record.replies:
        say(f"{prompt.class_name}, {prompt.category}, {prompt.length} words", style="bold")
        for line in prompt.text.splitlines():
            say(f"  {line}")
    stored = f" {shown(path)} has the other {len(record.answered):,} replies." if record.answered else ""
    say(f"\nWould send {counted(len(record.unanswered), 'request')} to {llm.model} at {llm.address}.{stored}")
    try:
        llm.key()
    except InputError as error:
        warn(str(error))


app.command()(concepts_show.show)
