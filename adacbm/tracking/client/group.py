"""The runs that the server has of one sweep."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import wandb
from wandb.apis.public import Run

from adacbm.tracking.client.connection import nested
from adacbm.tracking.entries import Entry
from adacbm.tracking.names import ABANDONED, SUMMARY, SUPERSEDED, key_prefix

WHOLE = "sent_whole"
"""A key of the summary, set once the run's checkpoint has arrived."""
PAGE = 100


class Group:
    """As it was when listed. Runs that others put in the group are left alone."""

    def __init__(self, api: wandb.Api, project: str, sweep: str) -> None:
        self._api, self._project, self._prefix = api, project, key_prefix(sweep)
        self._unread = list_runs(api, project, {"group": sweep})
        self.runs: dict[str, Run] = {}
        self._whole: dict[str, Run] = {}
        self._newest_summary: Run | None = None

    def list_more(self) -> bool:
        page = list(itertools.islice(self._unread, PAGE))
        for run in page:
            if run.id.startswith(self._prefix):
                self.runs[run.id] = run
                if run.state == "finished" and run.summary_metrics.get(WHOLE):
                    self._whole[_key(run)] = run
                if run.job_type == SUMMARY:
                    self._newest_summary = run
        return bool(page)

    def fetch(self, wandb_id: str) -> Run | None:
        """It may be newer than the list."""
        return next(list_runs(self._api, self._project, {"name": wandb_id}), None)

    def has_artifact(self, name: str) -> bool:
        return bool(self._api.artifact_exists(f"{self._project}/{name}"))

    def whole(self, key: str) -> Run | None:
        """An older summary does not count: a later one has taken its aliases."""
        run = self._whole.get(key)
        return None if run and run.job_type == SUMMARY and run is not self._newest_summary else run

    def wrongly_marked(self, stored: Mapping[str, str], unstored: Collection[str]) -> list[tuple[str, bool]]:
        """Each run's W&B id, and whether it is superseded, if its tag says otherwise.

        `stored` has W&B's id for each key, or else the key. `unstored` has the ids of our runs that ended
        without a result: the last try of each stays, as its curve shows why.
        """
        runs = [run for run in self.runs.values() if run.job_type != SUMMARY]
        last_tries = {run.config.get("run_id"): run for run in runs}
        tried = (run for run_id, run in last_tries.items() if run_id in unstored)
        held = {*stored.values(), *(run.id for run in tried if set(run.tags) & set(ABANDONED))}
        outdated = {run.id for run in runs if held.isdisjoint((run.id, _key(run)))}
        return [
            (run.id, run.id in outdated) for run in runs if (run.id in outdated) != (SUPERSEDED in run.tags)
        ]


def _key(run: Run) -> str:
    return str(run.id).partition("-")[0]


def list_runs(api: wandb.Api, project: str, filters: dict[str, str]) -> Iterator[Run]:
    """The oldest first."""
    try:
        yield from api.runs(project, filters, order="+created_at", per_page=PAGE, lazy=False)
    except ValueError as error:
        if "Could not find project" not in str(error):  # Its first run makes a project.
            raise


def relabel(run: Run, entry: Entry) -> None:
    """A cell's name changes when the sweep gains or loses an axis."""
    config = nested(entry.config)
    if any(run.config.get(key) != value for key, value in config.items()):
        run.config.update(config)
        run.name = entry.name
        run.update()


def mark(run: Any, superseded: bool) -> None:
    if superseded != (SUPERSEDED in run.tags):
        run.tags = [*run.tags, SUPERSEDED] if superseded else [tag for tag in run.tags if tag != SUPERSEDED]
        run.update()
