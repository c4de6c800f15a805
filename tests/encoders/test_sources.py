from pathlib import Path

import pytest

from adacbm.encoders.sources import SHORT_NAMES, find_encoder
from adacbm.errors import Absent, InputError


@pytest.mark.parametrize(("short", "long"), SHORT_NAMES.items())
def test_a_short_name_is_the_same_encoder_as_its_long_one(short, long):
    assert find_encoder(short).identity == find_encoder(long).identity
    assert find_encoder(short).name == short


@pytest.mark.parametrize(
    "name", ["hf", "hf:", "hf:plip", "hf:/models/plip", "hf:./plip", "hf:a/b/c", "open_clip:ViT-B-32"]
)
def test_a_malformed_name_shows_the_right_forms(name):
    with pytest.raises(InputError, match="hf:OWNER/REPO"):
        find_encoder(name)


@pytest.mark.parametrize(
    ("typed", "hint"), [("openai/clip-x", "hf:openai/clip-x"), ("a/b/c", "hf:OWNER/REPO")]
)
def test_a_hubs_model_without_its_prefix_gets_the_prefix(workspace, typed, hint):
    with pytest.raises(Absent, match=hint):
        find_encoder(str(Path(typed).absolute()))


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(Absent, match="Did you mean 'siglip-b16'"):
        find_encoder("siglip_b16")


def test_a_folder_that_holds_no_model_is_refused():
    Path("photos").mkdir()
    with pytest.raises(InputError, match=r"photos: has neither config\.json"):
        find_encoder("photos")


def test_hidden_files_are_no_part_of_a_folders_identity(model_folder):
    before = find_encoder("model").identity
    (model_folder / ".cache").mkdir()
    (model_folder / ".cache" / "download.lock").touch()
    assert find_encoder("model").identity == before
