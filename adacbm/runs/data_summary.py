"""A dataset in the form that is stored beside its results."""

from adacbm.data.dataset import Dataset
from adacbm.runs.plan_record import DataSummary


def summarise(
    name: str, dataset: Dataset, counts: dict[str, dict[str, int]], caveats: list[str]
) -> DataSummary:
    builtin = dataset.builtin
    return DataSummary(
        name=name,
        synthetic=bool(builtin and builtin.synthetic),
        credit=builtin.credit if builtin else "",
        counts=counts,
        caveats=caveats,
        builtin=builtin.name if builtin else "",
        grades=list(dataset.grades),
    )
