"""Where the public files are published, and where each belongs under the data root."""

from dataclasses import dataclass

from adacbm.data import paper_split

GITHUB = "https://github.com"
DATAVERSE = "https://dataverse.harvard.edu"

_BCCD_COMMIT = "0b22eb2084b1004d464fb5ab87adc85ab94b2079"
_PAPER_COMMIT = "2ddd5990c3c366260bb7cf448d52d6a859782696"
_POOL_COMMITS = {"gpt_concepts": _PAPER_COMMIT, "doctor_concepts": "0cb0b4adf6b367c8a9ee8d3379824659d4388b0a"}


@dataclass(frozen=True)
class Download:
    url: str
    target: str
    """The file that it becomes, or the folder that its members go to."""
    megabytes: int = 1
    """Roughly. GitHub does not announce an archive's size."""
    members: str | None = None
    """For a zip file, a pattern for the members to take. Its group is the path under `target`."""


def downloads() -> dict[str, list[Download]]:
    cells = r"[^/]+/images/((?:TRAIN|TEST)/[A-Z]+/[\w-]+\.jpeg)"
    lesions = r"(?:\w+/)?(ISIC_\d+\.jpg)"
    dataverse, paper = f"{DATAVERSE}/api/access/datafile", f"{GITHUB}/AIML-MED/AdaCBM/raw"
    pools = [
        Download(f"{paper}/{commit}/{folder}/{name}.json", f"{folder}/{name}.json")
        for folder, commit in _POOL_COMMITS.items()
        for name in ("BCCD", "DTR", "HAM10000")
    ]
    split = [
        Download(f"{paper}/{_PAPER_COMMIT}/datasets/{file.replace('ham10000', 'HAM10000')}", file)
        for file in paper_split.FILES.values()
    ]
    return {
        "paper": pools + split,
        "bccd": [
            Download(
                f"{GITHUB}/dhruvp/wbc-classification/archive/{_BCCD_COMMIT}.zip", "bccd/images", 110, cells
            )
        ],
        "ham10000": [
            Download(f"{dataverse}/4338392?format=original", "ham10000/HAM10000_metadata.csv"),
            Download(f"{dataverse}/3172585", "ham10000/images", 1400, lesions),
            Download(f"{dataverse}/3172584", "ham10000/images", 1400, lesions),
        ],
    }
