from pathlib import Path

from adacbm.files import read_csv


def test_a_search_is_nested_in_the_folds_and_pull_takes_the_first(adacbm, tiny_sweep):
    sweep = tiny_sweep("""
        base: {split.folds: 2}
        seeds: 1
        search: {trials: 2, parameters: {adapter.layers: {values: [1, 2]}}}
    """)
    launch = adacbm("sweep", sweep, "--executor", "local")
    assert launch.status == 0, launch.err
    trials = read_csv(Path("outputs/sweeps/tiny/trials.csv"))
    assert (
        len({row["study"] for row in trials})
        == len({(row["study"], row["split.fold"]) for row in trials})
        == 2
    )
    assert "Chose fold=0 seed=0" in adacbm("pull", "tiny").out


def test_each_fold_and_each_subset_selects_concepts_on_its_own_images(adacbm, tiny_sweep):
    sweep = tiny_sweep("seeds: 1\nvariants: {whole: {}, shots: {split.shots: 4}, folds: {split.folds: 2}}")
    assert adacbm("sweep", sweep, "--executor", "local").status == 0
    runs = read_csv(Path("outputs/sweeps/tiny/results.csv"))
    assert [run["split.fold"] for run in runs] == ["", "", "0", "1"]
    tables = [read_csv(Path("outputs/runs", run["run_id"], "concepts.csv")) for run in runs]
    assert len({table[0]["utility"] for table in tables}) == 4
