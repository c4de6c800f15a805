import json

import pytest

from adacbm.errors import InputError
from adacbm.runs.store import RunStore


def save(store, accuracy, interrupt=False):
    with store.saving("abc") as folder:
        (folder / "result.json").write_text(json.dumps({"format": 1, "accuracy": accuracy}))
        if interrupt:
            raise KeyboardInterrupt


def test_a_run_is_there_whole_or_not_at_all(tmp_path):
    store = RunStore(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        save(store, 0.1, interrupt=True)
    assert list((tmp_path / "runs").iterdir()) == []
    save(store, 0.2)
    with pytest.raises(KeyboardInterrupt):
        save(store, 0.3, interrupt=True)
    assert store.result("abc")["accuracy"] == 0.2
    save(store, 0.4)
    assert store.result("abc")["accuracy"] == 0.4
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["abc"]


def test_success_clears_an_earlier_failure(tmp_path):
    store = RunStore(tmp_path)
    store.save_failure("abc", "out of memory")
    assert (store.failure("abc"), store.is_done("abc")) == ("out of memory", False)
    save(store, 0.5)
    assert (store.failure("abc"), store.is_done("abc")) == (None, True)


def test_a_run_from_a_newer_release_is_refused(tmp_path):
    store = RunStore(tmp_path)
    save(store, 0.5)
    (store.folder("abc") / "result.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="newer adacbm"):
        store.result("abc")
