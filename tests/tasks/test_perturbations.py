from dataclasses import replace

import numpy as np
import pytest
from support import house_task

from pfnbench.harness.conditions import conditions
from pfnbench.harness.settings import PerturbSettings
from pfnbench.tasks.perturbations import PERTURBATIONS

TASK = house_task(rows=2000)
TRAIN, TEST = TASK.folds[0]


def perturb(task, name, level, seed=0, **settings):
    _, condition = conditions(PerturbSettings.from_mapping({name: [level], **settings}))
    return condition.apply(task, 0, seed)


def changed_rows(task, original=TASK):
    same_x = ((task.x == original.x) | (task.x.isna() & original.x.isna())).all(axis=1)
    return np.flatnonzero(~same_x.to_numpy() | (task.y != original.y))


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_seeded_and_by_default_scored_on_the_true_targets_of_the_same_rows(name):
    first, again = (perturb(TASK, name, 0.5) for _ in range(2))
    assert first.x.equals(again.x)
    assert np.array_equal(first.y, again.y)
    assert np.array_equal(first.folds[0][0], again.folds[0][0])
    assert np.array_equal(first.y[TEST], TASK.y[TEST])
    assert np.array_equal(first.folds[0][1], TEST)


@pytest.mark.parametrize("name", ["outliers", "missing", "label_noise", "target_outliers"])
def test_one_side_gets_the_damage_that_it_would_get_with_both(name):
    train, test, both = (changed_rows(perturb(TASK, name, 0.5, where=where)) for where in ("train", "test", "both"))
    assert len(test) > 0
    assert np.array_equal(train, np.intersect1d(both, TRAIN))
    assert np.array_equal(test, np.intersect1d(both, TEST))


def test_label_noise_changes_that_share_of_the_labels_and_more_at_a_higher_level():
    task = replace(house_task("classification", 2000), y=np.arange(2000) % 3)
    low, high = (changed_rows(perturb(task, "label_noise", share, where="both"), task) for share in (0.1, 0.3))
    assert (len(low) / 2000, len(high) / 2000) == pytest.approx((0.1, 0.3), abs=0.025)
    assert set(low) < set(high)


def test_outliers_have_the_share_and_size_asked_for():
    moves = (perturb(TASK, "target_outliers", 10, outlier_share=0.2, where="both").y - TASK.y) / TASK.y.std()
    assert set(moves.round(9)) == {-10, 0, 10}
    assert (moves != 0).mean() == pytest.approx(0.2, abs=0.03)
    areas = perturb(TASK, "outliers", 100, outlier_share=0.2).x["area"]
    assert (areas != TASK.x["area"]).mean() == pytest.approx(0.2, abs=0.03)


def test_each_seed_does_other_damage_and_a_label_names_what_is_not_the_default():
    chosen = {"outliers": [100], "missing": 0.1, "outlier_share": 0.1, "where": "test", "seeds": 2}
    clean, *damaged = conditions(PerturbSettings.from_mapping(chosen))
    assert clean.apply(TASK, 0, 0) is TASK
    labels = ["outliers (test rows, outlier_share=0.1)", "missing (test rows)"]
    assert [(one.label, one.repeat) for one in damaged] == [(label, seed) for label in labels for seed in (0, 1)]
    assert not damaged[0].apply(TASK, 0, 0).x.equals(damaged[1].apply(TASK, 0, 0).x)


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
