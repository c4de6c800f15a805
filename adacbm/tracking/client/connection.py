"""Logging in and opening a run, with the client told to say nothing about this machine."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import wandb

from adacbm.errors import InputError
from adacbm.settings import Value

TIMEOUT_SECONDS = 20


def connect(mode: str) -> wandb.Api | None:
    """`None` means offline, which is decided without asking the network or the user."""
    settings = wandb.setup().settings
    if mode == "offline" or (mode == "auto" and settings.mode in ("offline", "dryrun", "disabled")):
        return None
    os.environ["WANDB_MODE"] = settings.mode = "online"
    if wandb.login(prompt=False, verify=False):
        return wandb.Api(timeout=TIMEOUT_SECONDS)
    if mode == "online":
        raise InputError("nobody is logged in with `wandb login` or WANDB_API_KEY")
    return None


def open_run(is_online: bool, folder: Path, **identity: Any) -> wandb.Run:
    settings = wandb.Settings(
        console="off",
        silent=True,
        symlink=False,
        program="adacbm",
        host="adacbm",
        save_code=False,
        disable_git=True,
        sagemaker_disable=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
        x_stats_coreweave_metadata_base_url="http://127.0.0.1:9",  # Its default is a cloud's metadata address.
        init_timeout=TIMEOUT_SECONDS,
        finish_timeout=TIMEOUT_SECONDS,
        finish_timeout_raises=True,
    )
    mode: Any = "online" if is_online else "offline"
    return wandb.init(mode=mode, dir=folder, reinit="create_new", settings=settings, **identity)


def nested(config: Mapping[str, Value]) -> dict[str, Any]:
    """W&B reads a dot as a step down, and shows `{"train": {"lr": …}}` as `train.lr`."""
    tree: dict[str, Any] = {}
    for key, value in config.items():
        section, dot, name = key.partition(".")
        if dot and section not in config:
            tree.setdefault(section, {})[name] = value
        else:
            tree[key] = value
    return tree
