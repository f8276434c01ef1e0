"""The recomputed folds against the server's own."""

import arff
import numpy as np
import pandas as pd
import pytest
from support import SHARED

from pfnbench.cli.overrides import suite_of
from pfnbench.tasks.openml_folds import JavaRandom, openml_assignment

DATA = SHARED / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs the recorded responses and the mirrors")


def test_the_generator_is_javas():
    random = JavaRandom(42)
    assert [random.next_int(10) for _ in range(10)] == [0, 3, 8, 4, 0, 5, 5, 8, 9, 3]


def test_folds_are_even_and_stratified():
    y = np.random.default_rng(0).choice(3, 301, p=[0.7, 0.2, 0.1])
    for repeat in openml_assignment(y, "classification", 3, 4).T:
        counts = pd.crosstab(repeat, y)
        assert counts.sum(axis=1).tolist() == [101, 100, 100]
        assert (counts.max() - counts.min()).max() <= 1


@needs_data
@pytest.mark.parametrize(
    ("kind", "task", "table"), [("classification", 1882, 2), ("classification", 3, 3), ("regression", 631, 106)]
)
def test_recorded_splits(kind, task, table):
    rows, splits = (
        pd.DataFrame(arff.loads((DATA / "openml_recorded" / kind / file).read_text().strip("\0"))["data"])
        for file in (f"dataset_{table}/dataset.arff", f"task_{task}/datasplits.arff")
    )
    recorded = splits[splits[0] == "TEST"].pivot(index=1, columns=2, values=3).to_numpy()
    assert (openml_assignment(rows.iloc[:, -1].to_numpy(), kind, 10, recorded.shape[1]) == recorded).all()


@needs_data
@pytest.mark.parametrize(
    ("suite", "mirror", "folds", "counts"),
    [("tabarena", "tabarena", "tabarena/folds", [30, 30]), ("tabpfn_paper", "benchmark", "benchmark_folds", [10, 10])],
)
def test_a_mirrors_first_fold_is_the_published_split(suite, mirror, folds, counts):
    settings = [f"suite={suite}", f"suite.mirror={DATA / mirror}", "suite.only=[credit-g,QSAR_fish_toxicity]"]
    tasks = suite_of([*settings, "seed=3"]).tasks
    assert [len(task.folds) for task in tasks] == counts
    for task in tasks:
        tested = pd.read_parquet(DATA / folds / f"{task.name}.parquet").iloc[:, 0] == 0
        assert [rows.tolist() for rows in task.folds[0]] == [
            list(np.flatnonzero(~tested)),
            list(np.flatnonzero(tested)),
        ]
        assert task.traits["published_folds"] == suite


@needs_data
def test_a_mirror_in_another_row_order_is_not_taken_for_the_published_split(here):
    pd.read_parquet(DATA / "tabarena/diabetes.parquet")[::-1].to_parquet("t.parquet")
    (here / "manifest.csv").write_text(
        "name,kind,file,target\ndiabetes,classification,t.parquet,TestedPositiveForDiabetes"
    )
    suite = suite_of(["suite=tabarena", "suite.mirror=."])
    assert suite.tasks[0].published_folds == ""
    assert "differ from the copies behind the project's results: diabetes" in " ".join(suite.notes)
