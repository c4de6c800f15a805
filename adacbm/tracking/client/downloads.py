"""The calls that fetch a sweep back from W&B."""

import wandb

from adacbm.tracking.client.connection import connect
from adacbm.tracking.client.group import list_runs
from adacbm.tracking.names import SUMMARY


class Downloads:
    def __init__(self, project: str) -> None:
        api = connect("online")
        assert api
        self._api, self._project = api, project
        self._found: wandb.Artifact

    def find(self, artifact: str) -> int | None:
        """Its size, if it is there."""
        if not self._api.artifact_exists(path := f"{self._project}/{artifact}"):
            return None
        self._found = self._api.artifact(path)
        return self._found.size

    def download(self, folder: str) -> None:
        self._found.download(folder, skip_cache=True)

    def sweeps(self) -> list[str]:
        return sorted({run.group for run in list_runs(self._api, self._project, {"jobType": SUMMARY})})
