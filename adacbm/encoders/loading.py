"""Loading an encoder's weights. The network is asked only for what this machine lacks."""

import contextlib
import pkgutil
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import constants as hub
from huggingface_hub.file_download import repo_folder_name

from adacbm.encoders.protocol import Encoder
from adacbm.encoders.sources import EncoderSource
from adacbm.errors import Absent, InputError, describe
from adacbm.terminal import say

_FAMILIES = {
    "hf": "adacbm.encoders.from_transformers:TransformersEncoder",
    "open_clip": "adacbm.encoders.from_open_clip:OpenClipEncoder",
}


def load_encoder(source: EncoderSource) -> Encoder:
    family = pkgutil.resolve_name(_FAMILIES[source.family])
    encoder: Encoder
    try:
        try:
            with _offline():
                encoder = family(source)
        except (OSError, RuntimeError, ValueError):
            if source.is_folder or hub.HF_HUB_OFFLINE:
                raise
            say(f"Downloading {source.location} from huggingface.co.")
            encoder = family(source)
    except InputError:
        raise
    except Exception as error:  # The hub, both libraries and their file readers each have their own.
        if source.is_folder:
            problem = f"can't be loaded ({describe(error)}). Copy the whole model there again."
            raise InputError(f"{source.name}: {problem}") from error
        raise Absent(
            source.name,
            f"its weights, {source.location}, are not on this machine and could not be downloaded "
            f"({describe(error)}). Download them from huggingface.co elsewhere, then copy that machine's "
            "HF_HOME here or set `encoder` to the model's folder.",
        ) from error
    encoder.model.eval()
    return encoder


def revision_of(encoder: Encoder, source: EncoderSource) -> str:
    """The hub's commit, or else what identifies the source."""
    if encoder.repository is None:
        return source.identity
    folder = Path(hub.HF_HUB_CACHE) / repo_folder_name(repo_id=encoder.repository, repo_type="model")
    reference = folder / "refs" / "main"
    return reference.read_text().strip() if reference.is_file() else source.identity


@contextlib.contextmanager
def _offline() -> Iterator[None]:
    # Both libraries go through huggingface_hub, and open_clip has no `local_files_only`.
    before, hub.HF_HUB_OFFLINE = hub.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        hub.HF_HUB_OFFLINE = before
