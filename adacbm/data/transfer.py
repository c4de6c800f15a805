"""One download: from its address to a file, and out of its archive."""

import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import adacbm
from adacbm.errors import InputError, describe
from adacbm.files import digest
from adacbm.terminal import progress

MAX_UNPACKED_GB = 10
SECONDS_TO_WAIT = 60
_CHUNK = 2**18


@dataclass(frozen=True)
class Download:
    url: str
    target: str
    """Under the data root: the file that it becomes, or the folder that its members go to."""
    megabytes: int = 1
    """Roughly. GitHub does not announce an archive's size."""
    members: str | None = None
    """For a zip file, a pattern for the members to take. Its group is the path under `target`."""


def retrieve(download: Download, folder: Path) -> Path:
    """A file that has come whole is not downloaded again."""
    import requests

    if (file := folder / digest(download.url)).exists():
        return file
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(".part")
    headers = {"User-Agent": f"adacbm/{adacbm.__version__}"}  # Dataverse refuses that of requests.
    try:
        with (
            progress(f"Downloading {download.target}", download.megabytes * 10**6) as bar,
            requests.get(download.url, headers=headers, stream=True, timeout=SECONDS_TO_WAIT) as reply,
            unfinished.open("wb") as received,
        ):
            reply.raise_for_status()
            for chunk in reply.iter_content(_CHUNK):
                bar.advance(received.write(chunk), f"{received.tell() / 10**6:,.0f} MB")
        return unfinished.replace(file)
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        raise InputError(
            f"{download.url}: can't be downloaded ({cause}). Check the network and try again, "
            "or bring the files from another machine."
        ) from error
    finally:
        unfinished.unlink(missing_ok=True)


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
