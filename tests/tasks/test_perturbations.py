import numpy as np
import pytest
from support import house_task

from pfnbench.tasks.perturbations import PERTURBATIONS, perturb

TASK = house_task(rows=2000)


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_seeded_and_never_touching_targets_or_test_rows(name):
    first, again = (perturb(TASK, name, 0.5, seed=0) for _ in range(2))
    assert first.x.equals(again.x)
    assert np.array_equal(first.folds[0][0], again.folds[0][0])
    assert np.array_equal(first.y, TASK.y)
    assert np.array_equal(first.folds[0][1], TASK.folds[0][1])


def test_each_does_what_its_level_says():
    widened = perturb(TASK, "uninformative", 0.9, 0).x
    assert widened.shape[1] == 30
    assert widened[TASK.x.columns].equals(TASK.x)
    assert widened.filter(like="uninformative").select_dtypes("number").corrwith(TASK.x["area"]).abs().max() < 0.1
    damaged = perturb(TASK, "outliers", 100, 0).x
    factors = damaged["area"] / TASK.x["area"]
    assert (factors != 1).mean() == pytest.approx(0.02, abs=0.01)
    assert 80 < factors.max() <= 100
    assert damaged["town"].equals(TASK.x["town"])
    assert len(perturb(TASK, "drop_rows", 0.75, 0).folds[0][0]) == 400
    assert perturb(TASK, "drop_features", 0.99, 0).x.shape[1] == 1
    assert perturb(TASK, "missing", 0.3, 0).x.isna().mean(axis=None) == pytest.approx(0.3, abs=0.03)
