"""Kills a searching sweep's driver with SIGKILL at random moments, relaunches it, and checks what survived.

python benchmarks/kill_and_resume.py --kills 20
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import optuna
import psutil
from optuna.storages.journal import JournalFileBackend, JournalStorage

from adacbm.files import read_csv

SECONDS_TO_VANISH = 30
STUDIES, SEEDS = 2, 2
SWEEP = """
base: {{train.epochs: 12}}
grid: {{adapter.position: [image, text]}}
seeds: 2
wandb: {{mode: offline}}
search:
  trials: {trials}
  parameters:
    train.lr: {{distribution: log_uniform_values, min: 1e-5, max: 1e-2}}
"""


class Experiment:
    def __init__(self, folder: Path, trials: int) -> None:
        self.folder, self.trials, self.mark = folder, trials, uuid.uuid4().hex
        self.journal = folder / "outputs/sweeps/killed/studies.log"
        self.attempts: dict[str, str] = {}
        (folder / "killed.yaml").write_text(SWEEP.format(trials=trials))

    def launch(self) -> "subprocess.Popen[bytes]":
        # SPT_NOENV keeps Ray's process titles from overwriting the environment that holds the mark.
        environment = os.environ | {
            "KILL_AND_RESUME": self.mark,
            "SPT_NOENV": "1",
            "TMPDIR": str(self.folder),
        }
        with (self.folder / "launches.log").open("a") as log:
            command = [sys.executable, "-m", "adacbm", "sweep", "killed.yaml"]
            return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)

    def processes(self) -> list[psutil.Process]:
        every = psutil.process_iter(["environ"])
        return [one for one in every if (one.info["environ"] or {}).get("KILL_AND_RESUME") == self.mark]

    def epochs_reported(self) -> int:
        return self.journal.read_bytes().count(b'"intermediate_value"') if self.journal.exists() else 0

    def check_runs(self) -> None:
        """A run that is trained again gets a new attempt."""
        results = (self.folder / "outputs/runs").glob("[!.]*/result.json")
        attempts = {path.parent.name: json.loads(path.read_bytes())["attempt"] for path in results}
        require(self.attempts.items() <= attempts.items(), "a finished run was lost or trained twice")
        self.attempts = attempts

    def check_budgets(self) -> None:
        storage = JournalStorage(JournalFileBackend(str(self.journal)))
        studies = [
            optuna.load_study(study_name=name, storage=storage)
            for name in optuna.get_all_study_names(storage)
        ]
        states = [Counter(trial.state.name for trial in study.trials) for study in studies]
        exact = [counts.total() == counts["COMPLETE"] + counts["PRUNED"] == self.trials for counts in states]
        require(exact == [True] * STUDIES, f"a budget is not exact: {states}")
        listed = read_csv(self.journal.with_name("trials.csv"))
        require(
            len({row["run_id"] for row in listed}) == len(listed) == STUDIES * self.trials,
            "a candidate repeats",
        )
        finals = [row["status"] for row in read_csv(self.journal.with_name("results.csv"))]
        require(finals == ["done"] * STUDIES * SEEDS, f"the best settings lack runs: {finals}")


def require(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {complaint}.")


def seconds_until(condition: Callable[[], bool], limit: float) -> float:
    started = time.monotonic()
    while not condition() and time.monotonic() - started < limit:
        time.sleep(0.05)
    return time.monotonic() - started


def kill_once(experiment: Experiment, chance: random.Random) -> float:
    """Start-up takes long, so three kills in four first wait for training to begin."""
    before, driver = experiment.epochs_reported(), experiment.launch()
    if in_training := chance.random() < 0.75:
        seconds_until(lambda: experiment.epochs_reported() > before or driver.poll() is not None, limit=600)
    time.sleep(chance.uniform(0, 3 if in_training else 12))
    require(driver.poll() is None, "the sweep ended before it could be killed; raise --trials")
    driver.kill()
    driver.wait()
    seconds = seconds_until(lambda: not experiment.processes(), SECONDS_TO_VANISH)
    left = [" ".join(process.cmdline())[:200] for process in experiment.processes()]
    require(not left, f"left after {SECONDS_TO_VANISH} s: {left}")
    experiment.check_runs()
    phase = "training" if in_training else "start-up"
    print(
        f"Killed in {phase}: {len(experiment.attempts)} runs stored, no process after {seconds:.1f} s.",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument(
        "--trials", type=int, help="each study's budget; by default enough to outlast the kills"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    chance = random.Random(arguments.seed)

    with tempfile.TemporaryDirectory(prefix="k") as folder:
        experiment = Experiment(
            Path(folder), arguments.trials or 4 + 2 * arguments.kills * (os.cpu_count() or 1)
        )
        try:
            longest = max(kill_once(experiment, chance) for _ in range(arguments.kills))
            require(experiment.launch().wait() == 0, (experiment.folder / "launches.log").read_text()[-2000:])
        finally:
            for process in experiment.processes():
                process.kill()
        experiment.check_runs()
        experiment.check_budgets()
    print(
        f"After {arguments.kills} kills: none of {len(experiment.attempts)} runs was lost or trained twice, both "
        f"budgets ended at exactly {experiment.trials}, and no process outlived a kill by over {longest:.1f} s."
    )


if __name__ == "__main__":
    main()
