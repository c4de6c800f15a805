"""The plan: every cell of a sweep with its materials and its runs. Making one encodes and writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from adacbm.config import RunSettings
from adacbm.data import checks
from adacbm.data.splits import SplitDataset
from adacbm.errors import Absent, InputError
from adacbm.runs.identity import run_id, signature
from adacbm.runs.plan_record import Cell, DataSummary, PlanRecord
from adacbm.settings import Value
from adacbm.sweep.advice import advice
from adacbm.sweep.cells import PlannedCell
from adacbm.sweep.labels import path_labels
from adacbm.sweep.materials import MaterialFinder
from adacbm.sweep.spec import Settings, Sweep
from adacbm.sweep.values import NAME_OR_PATH
from adacbm.training.events import Run


@dataclass
class Plan:
    sweep: Sweep
    cells: list[PlannedCell]
    left_out: dict[str, str]
    notes: list[str]

    def leave_out(self, absent: Absent) -> None:
        """Drops the cells that need what is absent, if the sweep allows it."""
        if absent.name not in self.sweep.optional:
            origins = (node for (_, value), node in self.sweep.origins.items() if value == absent.name)
            origin = next(origins, None)
            raise origin.error(f"{origin.text()}: {absent.reason}") if origin else absent
        self.left_out.setdefault(absent.name, absent.reason)

    def require_cells(self) -> None:
        if not self.cells:
            reasons = "".join(f"\n  {name}: {reason}" for name, reason in self.left_out.items())
            cause = (
                f"every cell was left out.{reasons}"
                if reasons
                else "`exclude` matches every cell. Narrow it."
            )
            raise InputError(f"{self.sweep.name}: there is nothing to run, as {cause}")

    def record(self, command: str) -> PlanRecord:
        named = [str(cell.config.values[key]) for cell in self.cells for key in NAME_OR_PATH]
        labels = path_labels([*named, *self.left_out])

        def label(value: Value) -> Value:
            return labels.get(value, value) if isinstance(value, str) else value

        def labelled(settings: Mapping[str, Value]) -> Settings:
            return {key: label(value) for key, value in settings.items()}

        data = {(cell.config[RunSettings].dataset, cell.materials.data): None for cell in self.cells}
        data_keys = {pair: f"{label(pair[0])}@{pair[1].fingerprint[:8]}" for pair in data}
        cells = [
            Cell(
                axes=labelled(cell.place),
                settings=labelled(cell.config.values),
                data=data_keys[cell.config[RunSettings].dataset, cell.materials.data],
                run_ids=[run.id for run in cell.runs],
            )
            for cell in self.cells
        ]
        return PlanRecord(
            name=self.sweep.name,
            command=command,
            axes={key: list(dict.fromkeys(map(label, values))) for key, values in self.sweep.axes.items()},
            seeds=self.sweep.seeds,
            metric=self.sweep.metric,
            tables=self.sweep.tables,
            wandb=self.sweep.wandb,
            left_out={str(label(name)): reason for name, reason in self.left_out.items()},
            paths={short: path for path, short in labels.items()},
            data={key: _summary(str(label(name)), split) for (name, split), key in data_keys.items()},
            cells=cells,
        )


def make_plan(sweep: Sweep, data_root: Path) -> Plan:
    plan = Plan(sweep, cells=[], left_out={}, notes=[])
    finder = MaterialFinder(sweep, data_root)
    for place, asked in sweep.cells():
        try:
            config, materials = finder.find(asked)
        except Absent as absent:
            plan.leave_out(absent)
            continue
        cell_signature = signature(config, materials)
        runs = [Run(run_id(cell_signature, seed), config, seed) for seed in sweep.seeds]
        plan.cells.append(PlannedCell(place, config, materials, runs))
    plan.require_cells()
    plan.notes = list(dict.fromkeys([*finder.notes, *advice(plan.cells, sweep.metric)]))
    return plan


def _summary(name: str, data: SplitDataset) -> DataSummary:
    builtin = data.dataset.builtin
    return DataSummary(
        name=name,
        synthetic=bool(builtin and builtin.synthetic),
        credit=builtin.credit if builtin else "",
        counts=data.counts(),
        caveats=checks.caveats(data),
    )
