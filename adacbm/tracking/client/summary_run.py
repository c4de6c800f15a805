"""The run that stands for a whole sweep: its tables, figures and best checkpoints, and what `pull` reads."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import wandb

from adacbm.files import read_record, write_json
from adacbm.models.checkpoint import FILE_NAME
from adacbm.reporting.table_files import tables_of
from adacbm.runs import plan_record
from adacbm.runs.plan_record import PlanRecord, SearchRecord
from adacbm.runs.results import Results
from adacbm.runs.store import RunStore
from adacbm.tracking import names, summary_files
from adacbm.tracking.client.draft import Draft
from adacbm.tracking.client.stored_run import log_checkpoint, table
from adacbm.tracking.privacy import public_plan, public_result


class Summary:
    def __init__(self, plan: PlanRecord, store: RunStore) -> None:
        self.plan, self._store = public_plan(plan), store
        self._results = Results(self.plan, store)
        self._tables = {stem.name: one for stem, one in tables_of(self._results).items()}
        self.figures = {f"figures/{path.stem}": path for path in summary_files.figures(plan, store)}
        self._best = [choice.member for choice in summary_files.best_of_each_dataset(self._results)]

    @property
    def table_keys(self) -> list[str]:
        has_examples = summary_files.has_examples(self.plan, self._store)
        return [*self._tables, *["candidates"] * bool(self.plan.search), *["examples"] * has_examples]

    @property
    def notes(self) -> str:
        lines = [f"{key}: {one.title}." for key, one in self._tables.items()]
        return "\n\n".join(
            dict.fromkeys(lines + [note for one in self._tables.values() for note in one.notes])
        )

    def size(self) -> int:
        checkpoints = [self._store.folder(member.run_id) / FILE_NAME for member in self._best]
        return sum(path.stat().st_size for path in [*checkpoints, *self.figures.values()])

    def log(self, draft: Draft) -> None:
        media: dict[str, Any] = {key: wandb.Image(str(path)) for key, path in self.figures.items()}
        for key, one in self._tables.items():
            header, *rows = one.as_text()
            media[key] = wandb.Table(columns=[*header], data=[*rows])
        if self.plan.search and self.plan.search.candidates:
            media["candidates"] = self._candidates(self.plan.search)
        if summary_files.has_examples(self.plan, self._store):
            media["examples"] = self._examples()
        draft.log_media(media)
        counts = {f"runs/{status}": self._results.count(status) for status in ("done", "failed", "pending")}
        best = {f"best/{member.cell.dataset}": member.name for member in self._best}
        draft.run.summary.update(counts | best)
        for member in self._best:
            log_checkpoint(draft, self._collection(member), member.run_id, self._store, [names.BEST])
        index = Path(tempfile.mkdtemp()) / summary_files.INDEX_FILE
        write_json(index, self._index())
        draft.log_artifact(wandb.Artifact(names.index_collection(self.plan.name), type="sweep"), [index], [])

    def _collection(self, member: plan_record.Member) -> str:
        return names.checkpoint_collection(self.plan.name, member.cell.dataset)

    def _candidates(self, search: SearchRecord) -> wandb.Table:
        return table(
            [
                {"cell": one.cell.name, "number": one.number, "state": one.state}
                | {self.plan.metric: one.value, "epochs": one.epochs}
                | {key: one.cell.value_of(key) for key in search.parameters}
                for one in search.candidates
            ]
        )

    def _examples(self) -> wandb.Table:
        file = summary_files.examples_file(self.plan, self._store)
        rows = read_record(file, summary_files.EXAMPLES_FORMAT)["rows"]
        return table(
            [row | {"image": row["image"] and wandb.Image(str(file.with_name(row["image"])))} for row in rows]
        )

    def _index(self) -> dict[str, object]:
        results, checkpoints = {}, {}
        for member in self.plan.members():
            if result := self._store.result(member.run_id):
                results[member.run_id] = public_result(result)
                checkpoints[member.run_id] = {
                    "artifact": f"{self._collection(member)}:{names.run_alias(member.run_id)}",
                    "sha256": result["files"][FILE_NAME]["sha256"],
                }
        plan = {"format": plan_record.FORMAT, **dataclasses.asdict(self.plan)}
        return {
            "format": summary_files.INDEX_FORMAT,
            "plan": plan,
            "results": results,
            "checkpoints": checkpoints,
        }
