"""A run of a sweep, as W&B lists it."""

from dataclasses import dataclass

from adacbm.runs.plan_record import Member
from adacbm.settings import Value
from adacbm.tracking import names
from adacbm.tracking.privacy import public_cell

MAX_NAME = 128  # W&B's limit.


@dataclass(frozen=True)
class Entry:
    key: str
    """The same for as long as the W&B run's curves and files would be. Its name and config can be changed."""
    run_id: str
    name: str
    job_type: str
    config: dict[str, Value]
    collection: str


def entry_for(sweep: str, member: Member, attempt: str) -> Entry:
    cell, suffix = public_cell(member.cell), f" {member.name_in_cell}"
    if member.is_candidate:
        job_type = names.CANDIDATE
        group_by = f"{cell.name} search {(cell.study or '')[:6]}".rstrip()
    else:
        job_type = names.FINAL
        # A run id covers the data and the pool, which a cell's name does not.
        group_by = f"{cell.name} #{(cell.run_ids or [member.run_id])[0][:6]}"
    collection = names.checkpoint_collection(sweep, cell.dataset)
    return Entry(
        key=names.run_key(sweep, member.run_id, attempt, job_type, collection),
        run_id=member.run_id,
        name=cell.name[: MAX_NAME - len(suffix)] + suffix,
        job_type=job_type,
        config=cell.axes | cell.settings | {"seed": member.seed, "run_id": member.run_id, "cell": group_by},
        collection=collection,
    )
