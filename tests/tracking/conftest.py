import pytest

from tests.tracking.stand_in import logged_in


@pytest.fixture
def launch(adacbm, tiny_sweep):
    sweep = tiny_sweep(
        "seeds: 1\nwandb: {mode: auto, project: skin}\ngrid: {adapter.position: [image, text]}"
    )
    return lambda *more: adacbm("sweep", sweep, "--executor", "local", "--name", "tiny", *more)


@pytest.fixture
def server(monkeypatch):
    with logged_in(monkeypatch) as server:
        yield server
