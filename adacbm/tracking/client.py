"""The real W&B client, told to send a run's numbers and nothing about this machine."""

import os
import shutil
from pathlib import PurePosixPath
from typing import Literal

import wandb

from adacbm.encoders.sources import is_encoder_name
from adacbm.runs.plan_record import Cell, PlanRecord
from adacbm.runs.store import RunStore
from adacbm.settings import Value
from adacbm.tracking.receipts import Receipt, read_receipt, wandb_folder, wandb_id, write_receipt

TIMEOUT_SECONDS = 20

Mode = Literal["online", "offline"]


def choose_mode(asked: str) -> Mode:
    """Asks neither the network nor the user."""
    if asked == "offline" or (
        asked == "auto" and wandb.setup().settings.mode in ("offline", "dryrun", "disabled")
    ):
        return "offline"
    os.environ["WANDB_MODE"] = wandb.setup().settings.mode = "online"
    if wandb.login(prompt=False, verify=False):
        return "online"
    if asked == "online":
        raise PermissionError("wandb.mode is online, but nobody is logged in. Run `wandb login`")
    return "offline"


def send_run(plan: PlanRecord, store: RunStore, run_id: str, cell: Cell, seed: int, mode: Mode) -> Receipt:
    """Sends W&B what it lacks of a stored run."""
    mirror_id = wandb_id(plan, store, run_id)
    if (receipt := read_receipt(store, mirror_id)) and receipt.mode in (mode, "online"):
        return receipt
    # What an interruption left, or an offline copy that the online one replaces: `wandb sync` must not send it.
    for stale in wandb_folder(store).glob(f"offline-run-*-{mirror_id}"):
        shutil.rmtree(stale)

    result = store.result(run_id) or {}
    run = wandb.init(
        id=mirror_id,
        entity=plan.wandb.entity,
        project=plan.wandb.project,
        group=plan.name,
        name=f"{cell.name} seed={seed}",
        job_type="train",
        config=_config(cell) | {"seed": seed, "run_id": run_id, "cell": cell.name},
        dir=store.out,
        mode=mode,
        resume="allow" if mode == "online" else None,
        reinit="create_new",
        settings=_private_settings(),
    )
    run.define_metric("*", step_metric="epoch")
    first_unsent = run.step  # Above 0 if an earlier sending was cut short.
    for row in store.table(run_id, "history"):
        if (epoch := int(row.pop("epoch"))) >= first_unsent:
            run.log(
                {"epoch": epoch} | {key: float(value) for key, value in row.items() if value},
                step=epoch,
                commit=True,
            )
    run.summary.update({key: value for key, value in result["metrics"].items() if value is not None})
    run.summary.update({"concept_count": result["concepts"], "seconds": result["seconds"]})
    run.log({"concepts": _concept_table(store, run_id)})
    receipt = Receipt(mode, run.project_url if mode == "online" else None)
    run.finish()
    write_receipt(store, mirror_id, receipt)
    return receipt


def _config(cell: Cell) -> dict[str, Value]:
    config = cell.axes | cell.settings
    for key in ("dataset", "concepts.pool", "encoder"):
        if isinstance(label := config.get(key), str) and not is_encoder_name(label):
            config[key] = PurePosixPath(label).name
    return config


def _concept_table(store: RunStore, run_id: str) -> wandb.Table:
    rows = [
        [row["class"], row["concept"], row["category"], float(row["utility"]) if row["utility"] else None]
        for row in store.table(run_id, "concepts")
    ]
    return wandb.Table(columns=["class", "concept", "category", "utility"], data=rows)


def _private_settings() -> wandb.Settings:
    return wandb.Settings(
        console="off",
        silent=True,
        program="adacbm",
        host="adacbm",
        save_code=False,
        disable_git=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
        x_stats_coreweave_metadata_base_url="http://127.0.0.1:9",  # Its default is a cloud's metadata address.
        init_timeout=TIMEOUT_SECONDS,
        finish_timeout=TIMEOUT_SECONDS,
        finish_timeout_raises=True,
    )
