"""One download: from its address to a file, and out of its archive."""

import re
import shutil
import zipfile
from pathlib import Path

import adacbm
from adacbm.data.addresses import Download
from adacbm.errors import InputError, describe
from adacbm.files import digest
from adacbm.terminal import ProgressBar, progress

MAX_UNPACKED_GB = 10
SECONDS_TO_WAIT = 60


def retrieve(download: Download, folder: Path) -> Path:
    """A file that has come whole is not downloaded again."""
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    with progress(f"Downloading {download.target}", download.megabytes * 10**6) as bar:
        downloader = pooch.HTTPDownloader(
            progressbar=_PoochProgress(bar),
            chunk_size=2**18,
            timeout=SECONDS_TO_WAIT,
            headers={"User-Agent": f"adacbm/{adacbm.__version__}"},  # Dataverse refuses that of requests.
        )
        try:
            return Path(
                pooch.retrieve(download.url, None, digest(download.url), folder, downloader=downloader)
            )
        except requests.RequestException as error:
            cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
            raise InputError(
                f"{download.url}: can't be downloaded ({cause}). Check the network and try again, "
                "or bring the files from another machine."
            ) from error


def unpack(download: Download, file: Path, root: Path) -> None:
    """The pattern of members admits no `..`, so nothing lands outside the target."""
    target = root / download.target
    if download.members is None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
        return
    try:
        with zipfile.ZipFile(file) as archive:
            wanted = {
                target / match[1]: member
                for member in archive.infolist()
                if (match := re.fullmatch(download.members, member.filename))
            }
            if sum(member.file_size for member in wanted.values()) > MAX_UNPACKED_GB * 10**9:
                raise ValueError(f"it unpacks to over the limit of {MAX_UNPACKED_GB} GB")
            with progress(f"Unpacking {download.target}", len(wanted)) as bar:
                for path, member in wanted.items():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as packed, path.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
                    bar.advance(1)
    except OSError:
        raise
    except Exception as error:  # A zip, checksum or decompression error.
        file.unlink()
        raise InputError(
            f"{download.url}: is not the archive expected ({describe(error)}). Try again."
        ) from error


class _PoochProgress:
    """The part of tqdm that pooch calls."""

    def __init__(self, bar: ProgressBar) -> None:
        self._bar: ProgressBar | None = bar
        self._received = 0
        self.total = 0

    def update(self, size: int) -> None:
        if self._bar:
            self._received += size
            self._bar.advance(size, f"{self._received / 10**6:,.0f} MB")

    def close(self) -> None:
        self._bar = None

    reset = close  # pooch ends by counting the whole file once more.
