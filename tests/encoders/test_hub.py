"""Downloading, through the real clients, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.encoders.tiny_models import save_bert, save_like_biomedclip

COMMIT = "0123456789abcdef" * 2 + "01234567"
PREFIXES = {"transformers": "hf:", "open_clip": "open_clip:hf-hub:"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.is_down:
            return
        path = self.path.partition("?")[0]
        repository, is_file, rest = path.removeprefix("/api/models").strip("/").partition("/resolve/")
        folder = self.server.repositories.get("/".join(repository.split("/")[:2]))
        if folder is None:
            self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif is_file and (file := folder / rest.partition("/")[2]).is_file():
            self.answer(200, file.read_bytes(), {"ETag": hashlib.sha256(file.read_bytes()).hexdigest()})
        elif is_file or "/tree/" in path:
            self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        else:
            self.answer(200, json.dumps({"id": repository, "sha": COMMIT}).encode(), {})

    do_HEAD = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"X-Repo-Commit": COMMIT, "Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repositories, self.requests, self.is_down = {}, [], False


@pytest.fixture(scope="module")
def server():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(server):
    server.is_down = False
    server.requests.clear()
    return server


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("hf_home")


@pytest.fixture(scope="module")
def load(server, home):
    """Returns the outcome and all that was printed. One process serves every test, as its imports are slow."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) and "proxy" not in name.lower()
    }
    ours = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(home)}
    with (
        (home / "log").open("w") as log,
        (home / "log").open() as printed,
        subprocess.Popen(
            [sys.executable, "-m", "tests.encoders.hub_client"],
            cwd=Path(__file__).parents[2],
            env=kept | ours | {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_XET": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as client,
    ):

        def load(name):
            print(name, file=client.stdin, flush=True)
            return json.loads(client.stdout.readline() or "null"), printed.read()

        yield load
        client.kill()


def test_a_model_is_downloaded_once_and_its_revision_is_the_commit(hub, load, family, saved_models):
    hub.repositories[f"lab/{family}"] = saved_models[family]
    name = f"{PREFIXES[family]}lab/{family}"
    outcome, printed = load(name)
    assert outcome == {"revision": COMMIT}
    assert printed.startswith("Downloading")
    assert printed.count("\n") == 1

    hub.requests.clear()
    assert load(name) == ({"revision": COMMIT}, "")
    assert hub.requests == []


def test_a_hub_that_does_not_answer_is_asked_once(hub, load, family):
    """The clients' own retries take half a minute for each file, and print each attempt."""
    hub.is_down = True
    outcome, printed = load(f"{PREFIXES[family]}lab/far")
    assert "lab/far" in outcome["Absent"]
    assert "HF_HOME" in outcome["Absent"]
    assert len(hub.requests) == 1
    assert printed == ""


def test_a_model_that_the_hub_lacks_is_absent(hub, load, family):
    outcome, printed = load(f"{PREFIXES[family]}lab/unknown")
    assert "lab/unknown" in outcome["Absent"]
    assert "\n" not in outcome["Absent"]
    assert printed.count("\n") <= 1


def test_a_repository_without_weights_is_absent(hub, load, family, model_folder):
    next(model_folder.glob("*.safetensors")).unlink()
    hub.repositories[f"lab/bare-{family}"] = model_folder
    assert "Absent" in load(f"{PREFIXES[family]}lab/bare-{family}")[0]


def test_a_download_that_stopped_before_the_vocabulary_is_finished(hub, load, home, saved_models):
    hub.repositories["lab/halfway"] = saved_models["transformers"]
    load("hf:lab/halfway")
    vocabulary = home / "hub/models--lab--halfway/snapshots" / COMMIT / "tokenizer.json"
    vocabulary.unlink()
    assert load("hf:lab/halfway")[0] == {"revision": COMMIT}
    assert vocabulary.exists()


def test_weights_in_pytorchs_format_start_no_conversion_on_the_hub(hub, load, saved_models, workspace):
    """PLIP's are. transformers would ask a service to convert them, and download them a second time."""
    folder = hub.repositories["lab/old"] = shutil.copytree(saved_models["transformers"], workspace / "old")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    outcome, printed = load("hf:lab/old")
    assert outcome == {"revision": COMMIT}
    assert printed.count("\n") == 1
    assert not [path for path in hub.requests if "/commits" in path or "/discussions" in path]


def test_a_folder_may_fetch_the_config_of_its_text_tower(hub, load, workspace):
    """BiomedCLIP's folder is not whole by itself."""
    bert = hub.repositories["lab/bert"] = save_bert(workspace / "bert")
    folder = save_like_biomedclip(workspace / "biomed", bert, "lab/bert")
    hub.is_down = True
    assert "HF_HOME" in load(folder)[0]["Absent"]
    hub.is_down = False
    assert load(folder)[0]["revision"].startswith("folder:")


def test_a_broken_folder_is_not_looked_for_on_the_hub(hub, load, model_folder):
    next(model_folder.glob("*.safetensors")).unlink()
    outcome, printed = load(model_folder)
    assert (list(outcome), printed, hub.requests) == (["InputError"], "", [])
