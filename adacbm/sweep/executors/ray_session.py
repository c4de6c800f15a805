"""A Ray instance of our own, which listens on loopback alone, contacts nothing and leaves nothing behind."""

import contextlib
import logging
import os
import secrets
import site
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from adacbm.interrupts import uninterrupted

# Ray reads some of these when it is imported, and its processes inherit them.
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this makes the node's address loopback.
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Or Ray would write one into the home folder.
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # The run store is what resumes a sweep, not Tune's snapshots.
}
_LONGEST_TEMPORARY_FOLDER = 24  # Ray's sockets lie some 80 characters deeper, and their paths may have 107.


@contextlib.contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def ray_session() -> Iterator[Path]:
    """Yields a scratch folder that lasts as long as the session. Import Ray inside the block, not before."""
    fits = os.name == "nt" or len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
    with (
        environment(_ENVIRONMENT),
        tempfile.TemporaryDirectory(
            prefix="ray", dir=None if fits else "/tmp", ignore_cleanup_errors=True
        ) as scratch,
        warnings.catch_warnings(action="ignore"),
    ):
        import ray

        try:
            with _home_that_keeps_ray_quiet(Path(scratch)):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    _temp_dir=scratch,
                )
            yield Path(scratch)
        finally:
            with uninterrupted():
                ray.shutdown()


def _home_that_keeps_ray_quiet(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Without this file in its home, Ray asks the clouds' metadata addresses where it runs. It has no switch."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return environment(
        {"HOME": str(folder), "USERPROFILE": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    )
