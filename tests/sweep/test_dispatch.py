import os

import pytest

from adacbm.config import RunConfig
from adacbm.errors import InputError
from adacbm.sweep.executors.dispatch import Dispatcher
from adacbm.sweep.executors.shares import Machine, Share, share_out, usable_cpus
from adacbm.sweep.source import Trial
from adacbm.sweep.spec import Resources
from adacbm.training.events import Failed, Progress, Run


class Listener:
    def __init__(self, *trials):
        self.waiting, self.told = list(trials), []

    def next_trial(self):
        return self.waiting.pop(0) if self.waiting else None

    def tell(self, event):
        self.told.append(event)
        return isinstance(event, Progress) and event.epoch == "stop"


def trial(*ids):
    return Trial([Run(id_, RunConfig({}), 0) for id_ in ids], inputs=None)


def ids(attempt):
    return [run.id for run in attempt.trial.runs]


def test_what_a_dead_worker_left_undone_is_tried_twice_more():
    source = Listener()
    dispatcher = Dispatcher(trial("a", "b"), source, Share(1, 0, 2))
    dispatcher.send_out("first")
    dispatcher.relay("first", [Failed("a", "its own fault")])
    dispatcher.died("first", "died")
    for ticket in ("second", "third"):
        assert ids(dispatcher.send_out(ticket)) == ["b"]
        assert len(source.told) == 1
        dispatcher.died(ticket, "died")
    assert source.told[1] == Failed("b", "died, on each of 3 attempts.")
    assert dispatcher.is_idle


def test_a_run_out_of_gpu_memory_gets_a_whole_card_once():
    source, out_of_memory = Listener(), Failed("a", "full", "out of memory")
    dispatcher = Dispatcher(trial("a", "b"), source, Share(1, 0.25, 4))
    assert dispatcher.send_out("shared").gpu == 0.25
    dispatcher.relay("shared", [out_of_memory])
    again = dispatcher.send_out("alone")
    assert (ids(again), again.gpu, source.told) == (["a"], 1, [])
    dispatcher.relay("alone", [out_of_memory])
    assert source.told == [out_of_memory]


def test_nothing_is_told_after_a_stop_and_only_one_trial_waits():
    source = Listener(trial("b"), trial("c"))
    dispatcher = Dispatcher(trial("a"), source, Share(1, 0, 1))
    assert [bool(dispatcher.send_out(ticket)) for ticket in "123"] == [True, True, False]
    assert dispatcher.relay("1", [Progress("a", "stop"), Progress("a", "late")])
    assert len(source.told) == 1
    dispatcher.ended("1")
    assert ids(dispatcher.send_out("4")) == ["c"]


@pytest.mark.parametrize(
    ("resources", "machines", "trials", "share"),
    [
        (Resources(), [Machine(8, 0)], 99, Share(1, 0, 8)),
        (Resources(cpu=3), [Machine(8, 0), Machine(2, 0)], 99, Share(3, 0, 2)),
        (Resources(), [Machine(8, 4)], 3, Share(1, 1, 3)),
        (Resources(), [Machine(8, 2)], 3, Share(1, 0.5, 3)),
        (Resources(), [Machine(3, 1), Machine(64, 0)], 99, Share(1, 0.33, 3)),
        (Resources(), [Machine(64, 1)], 99, Share(1, 0.25, 4)),
        (Resources(gpu=0), [Machine(8, 2)], 99, Share(1, 0, 8)),
        (Resources(gpu=0.1), [Machine(64, 1)], 99, Share(1, 0.1, 10)),
    ],
)
def test_trials_spread_over_the_cards_before_they_share_one(resources, machines, trials, share):
    assert share_out(resources, machines, trials) == share


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        (Resources(cpu=9), "resources.cpu: is 9, but no machine offers more than 8"),
        (Resources(4, 1), "resources.gpu: is 1"),
    ],
)
def test_what_no_one_machine_has_is_refused(resources, expected):
    with pytest.raises(InputError, match=expected):
        share_out(resources, [Machine(8, 0), Machine(2, 1)], trials=1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_jobs_cpu_limit_is_respected(monkeypatch):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cpus() == 1
