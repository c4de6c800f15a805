"""`adacbm data`. The tests of `fetch` are with their server, in tests/data/test_downloads.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from adacbm.data.catalog import open_dataset
from adacbm.encoders.cache import EmbeddingCache
from adacbm.encoders.sources import find_encoder
from tests import tiny

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def clinic(workspace):
    """The example, with the manifest that it describes: 20 patients with two scans each."""
    shutil.copytree(EXAMPLES, workspace, dirs_exist_ok=True)
    Path("scans").mkdir()
    lines = ["image,diagnosis,patient_id,site"]
    for number in range(40):
        Path(f"scans/{number:02}.jpg").write_text(f"scan {number}")
        lines.append(f"scans/{number:02}.jpg,{('melanoma', 'nevus')[number // 2 % 2]},{number // 2},A")
    Path("clinic.csv").write_text("\n".join(lines))


def words(text):
    return [line.split() for line in text.splitlines()]


def test_list_says_what_is_here_and_how_to_get_the_rest(adacbm, clinic):
    Path("root/bccd/TRAIN/MONOCYTE").mkdir(parents=True)
    Path("root/bccd/TRAIN/MONOCYTE/_0_1.jpeg").touch()
    out = adacbm("data", "list", "--data-root", "root", "--sweep", "own_data.yaml").out
    for part in ("phantom: present", "bccd: partial, 1 of 12,444", "ham10000: absent", "clinic: present"):
        assert part in out
    assert "`adacbm data fetch ham10000`" in out
    assert "CC BY-NC 4.0" in out


def test_the_example_checks_and_plans(adacbm, clinic):
    result = adacbm("data", "check", "clinic", "--sweep", "own_data.yaml")
    assert ["melanoma", "14", "2", "4", "20", "2"] in words(result.out)
    assert "4 independent cases in 8 images" in result.out
    assert "No leak" in result.out
    assert adacbm("sweep", "own_data.yaml", "--dry-run").status == 0


def test_check_names_identical_files_and_their_conflicts(adacbm, clinic):
    shutil.copy("scans/00.jpg", "scans/01.jpg")
    shutil.copy("scans/05.jpg", "scans/06.jpg")
    out = adacbm("data", "check", "clinic.csv").out
    assert "Identical files: 4 in 2 sets, 1 with conflicting labels." in out
    assert "scans/05.jpg (melanoma), scans/06.jpg (nevus)" in out


def test_check_reports_a_leak_and_freezes_a_split_without_it(adacbm):
    tiny.write_features(split=["train", "train", "test"] * 60)
    out = adacbm("data", "check", "tiny.npz", "split.val_fraction=0").out
    assert "60 of 60 test images" in out
    assert "In both train and test: 60 groups" in out
    assert adacbm("data", "check", "tiny.npz", "split.source=grouped", "--to", "split.csv").status == 0
    assert "No leak" in adacbm("data", "check", "split.csv").out


def test_embed_writes_each_images_embedding_and_no_split(adacbm, clinic):
    with EmbeddingCache(find_encoder(tiny.ENCODER)).adding("test-revision") as add:
        for number, example in enumerate(open_dataset("clinic.csv", Path(), {}).examples):
            add(example.digest, np.full(4, number, np.float16))
    assert adacbm("data", "embed", "clinic.csv", "--encoder", tiny.ENCODER, "--to", "out/f.npz").status == 0
    with np.load("out/f.npz") as stored:
        assert sorted(stored) == ["encoder", "features", "format", "groups", "ids", "labels"]
        row = [stored[name][7].tolist() for name in ("ids", "labels", "groups", "features")]
    assert row == ["scans/07.jpg", "nevus", "3", [7, 7, 7, 7]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check gone.csv", "gone.csv: is no file"),
        ("check tiny.npz split.sed=1", "Did you mean 'split.seed'"),
        ("check tiny.npz split.test_fraction=2", "split.test_fraction: must be above 0 and below 1"),
        ("check tiny.npz --to split.xlsx", "--to: must name a .csv file"),
        ("embed phantom --to features", "--to: must name a .npz file"),
        ("embed tiny.npz --to again.npz", "is encoded already"),
    ],
)
def test_bad_input(arguments, message, adacbm):
    tiny.write_features()
    result = adacbm("data", *arguments.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
