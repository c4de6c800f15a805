from concurrent.futures import ThreadPoolExecutor

import pytest

import adacbm
from adacbm.files import read_csv


def test_run_sweep_returns_the_results_from_any_thread(tiny_sweep):
    overrides = {"concepts.k": [1, 2], "train.lr": 1e-2, "concepts.drop_class_names": False, "seeds": [7]}
    with ThreadPoolExecutor() as thread:
        sweep = thread.submit(adacbm.run_sweep, tiny_sweep(""), overrides, executor="local").result()
    frame = sweep.results
    assert frame[["concepts.k", "seed", "train.lr", "concepts.drop_class_names"]].to_numpy().tolist() == [
        [1, 7, 0.01, False],
        [2, 7, 0.01, False],
    ]
    assert frame["test/accuracy"].tolist() == [
        float(row["test/accuracy"]) for row in read_csv(sweep.folder / "results.csv")
    ]
    assert sweep.trials.empty
    assert adacbm.load(f"outputs/runs/{frame['run_id'][0]}").classes == ("apple", "berry", "cherry")


def test_a_mistake_raises(tiny_sweep):
    with pytest.raises(adacbm.InputError, match=r"Did you mean 'train\.epochs'"):
        adacbm.run_sweep(tiny_sweep(), ["train.epoch=3"])
