"""Trials on Ray Tune, several at a time, in reused actors."""

from adacbm.errors import counted
from adacbm.sweep.executors.dispatch import Dispatcher
from adacbm.sweep.executors.ray_session import environment, ray_session
from adacbm.sweep.executors.shares import hardware_for, share_out
from adacbm.sweep.source import Source, Trial, most_trials
from adacbm.sweep.spec import Sweep
from adacbm.terminal import say


def run_on_ray(first: Trial, source: Source, sweep: Sweep, address: str | None) -> None:
    keys = [llm.key_variable for llm in sweep.llms.values() if llm.key_variable]
    with ray_session(address, keys) as scratch:
        from adacbm.sweep.executors.ray_nodes import machines, require_same_code
        from adacbm.sweep.executors.tune_adapter import run_tuner

        found = machines()
        hardware = hardware_for(sweep.resources, found)
        trials = most_trials(first.runs, hardware) + source.most_trials(hardware)
        share = share_out(sweep.resources, found, trials)
        if address:
            require_same_code()
        cpus, gpus = sum(machine.cpus for machine in found), sum(machine.gpus for machine in found)
        where = counted(gpus, "GPU") if share.gpu else counted(cpus, "CPU")
        where += f" of {len(found)} nodes" if len(found) > 1 else ""
        say(f"Ray Tune trains on {where}, {counted(share.at_once, 'trial')} at a time.")
        # By default Tune starts one actor, waits until it is up, and only then starts the next.
        with environment({"TUNE_MAX_PENDING_TRIALS_PG": str(share.at_once)}):
            run_tuner(Dispatcher(first, source, share, hardware), hardware, scratch)
