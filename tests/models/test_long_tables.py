"""The approximate solve for long tables, on short ones with its sizes scaled down, against exact solves."""

import logging
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from pfnbench import PFNClassifier, PFNRegressor
from pfnbench.models import load_model
from pfnbench.models.kernel import model, progress
from pfnbench.models.kernel.fixed_point import FULL_ROWS, FixedPointSteps
from pfnbench.models.kernel.long import broad, solution
from pfnbench.models.kernel.long.broad import BroadFit, Effects, weighted_gram
from pfnbench.models.kernel.long.cover import Cover
from pfnbench.models.kernel.parallel import in_parallel
from pfnbench.priors import Draws, generator_for

ROWS = 1200


@pytest.fixture(scope="module")
def network():
    network = load_model("kernel")
    network.refine_rows = 300
    return network


@pytest.fixture
def shrink(monkeypatch):
    def shrink():
        for name, size in {"EXACT_ROWS": 200, "SAMPLE_ROWS": 600}.items():
            monkeypatch.setattr(model, name, size)
        for name, size in {"MOST_LANDMARKS": 80, "CORE_ROWS": 100, "NEIGHBOURHOOD_ROWS": 200}.items():
            monkeypatch.setattr(solution, name, size)

    return shrink


def wiggly(seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((ROWS + 500, 3)))
    y = np.sin(9 * x[0]) * np.cos(7 * x[1]) + x[2] + 0.2 * rng.normal(size=len(x))
    return x[:ROWS], y[:ROWS].to_numpy(), x[ROWS:], y[ROWS:].to_numpy()


def test_numbers_are_predicted_as_well_as_by_the_exact_solve(network, shrink):
    x, y, new_x, new_y = wiggly()
    exact = PFNRegressor(network).fit(x, y).predict(new_x)
    shrink()
    regressor = PFNRegressor(network).fit(x, y)
    assert np.std(regressor.predict(new_x) - new_y) < 1.04 * np.std(exact - new_y)
    low, high = regressor.predict_quantiles(new_x, [0.05, 0.95]).T
    assert 0.86 < np.mean((low < new_y) & (new_y < high)) < 0.95


def test_classes_are_predicted_as_well_as_by_the_exact_solve(network, shrink):
    x, y, new_x, new_y = wiggly()
    labels, new_labels = np.digitize(y, [0.2, 0.8]), np.digitize(new_y, [0.2, 0.8])
    exact = log_loss(new_labels, PFNClassifier(network).fit(x, labels).predict_proba(new_x))
    shrink()
    assert log_loss(new_labels, PFNClassifier(network).fit(x, labels).predict_proba(new_x)) < 1.07 * exact


def test_the_promises_hold_whatever_is_kept_in_memory(network, shrink, monkeypatch):
    shrink()
    x, y, new_x, _ = wiggly()
    regressor = PFNRegressor(network).fit(x, y)
    together = regressor.predict(new_x)
    np.testing.assert_allclose(regressor.predict(new_x[7:8]), together[7:8], atol=1e-4)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(regressor)).predict(new_x), together, atol=1e-4)
    monkeypatch.setattr(solution, "KEPT_BYTES", 0)
    rewritten = PFNRegressor(network).fit(x[::-1] * 2.54 - 3, y[::-1]).predict(new_x * 2.54 - 3)
    np.testing.assert_allclose(rewritten, together, atol=5e-3)


def test_every_level_of_an_id_counts_and_a_new_level_is_uncertain(network, shrink):
    shrink()
    rng = np.random.default_rng(0)
    level = np.r_[rng.permutation(np.arange(3000) % 600), np.arange(700)]
    x = pd.DataFrame({"id": pd.Categorical(level), "size": rng.normal(size=len(level))})
    y = rng.normal(size=700)[level] + 0.5 * x["size"] + 0.2 * rng.normal(size=len(level))
    mean, std = PFNRegressor(network).fit(x[:3000], y[:3000]).predict(x[3000:], return_std=True)
    assert r2_score(y[3000:3600], mean[:600]) > 0.93
    assert std[:600].mean() == pytest.approx(0.2 * (1 + 1 / 5) ** 0.5, rel=0.3)
    assert 0.9 < std[600:].mean() < 1.6


def test_a_rare_class_is_learned_from_all_of_its_rows(network, shrink):
    shrink()
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 6))
    score = x[:, 0] + x[:, 1] + 0.3 * rng.normal(size=8000)
    y = score > np.quantile(score, 0.99)
    chance = PFNClassifier(network).fit(x[:4000], y[:4000]).predict_proba(x[4000:])[:, 1]
    assert roc_auc_score(y[4000:], chance) > 0.99
    assert chance.mean() == pytest.approx(y[4000:].mean(), rel=0.4)


@pytest.mark.parametrize("columns", ["constant", "few values"])
def test_a_table_of_few_distinct_rows_gives_each_its_mean(network, shrink, columns):
    shrink()
    rng = np.random.default_rng(0)
    x = rng.integers(1 if columns == "constant" else 2, size=(ROWS, 2))
    y = x[:, 0] * 2 + x[:, 0] * x[:, 1] + 0.5 * rng.normal(size=ROWS)
    mean, std = PFNRegressor(network).fit(x, y).predict(x[:40], return_std=True)
    np.testing.assert_allclose(mean, x[:40, 0] * 2 + x[:40].prod(1), atol=0.15)
    np.testing.assert_allclose(std, 0.5, rtol=0.25)


def test_a_long_fit_reports_its_stages(network, shrink, monkeypatch, caplog):
    shrink()
    monkeypatch.setattr(progress, "SHOWN_ROWS", ROWS)
    with caplog.at_level(logging.INFO, "pfnbench"):
        PFNRegressor(network).fit(*wiggly()[:2])
    assert "Reading every row, for a table of 1,200 rows" in caplog.messages


def test_the_broad_fit_solves_its_mixed_model(monkeypatch):
    monkeypatch.setattr(broad, "BACKFITTING_SWEEPS", 300)
    draws = Draws(generator_for(0))
    features, level, precision = (
        draws.normal(400, 5).double(),
        2 + draws.integers(40, 400),
        1 + draws.unit(400).double(),
    )
    y = (features[:, 0] + 2 * draws.normal(42)[level] + draws.normal(400) / precision.sqrt())[:, None]
    fit = BroadFit.fit(
        features,
        level[:, None],
        [Effects.unknown(42, y.new_zeros(()))],
        y,
        precision,
        weighted_gram(features, precision),
    )
    variance = fit.effects[0].prior_variance
    assert variance.item() == pytest.approx(4, rel=0.4)
    kernel = features @ features.T + variance * (level[:, None] == level)
    dense = kernel @ torch.linalg.solve(kernel + precision.reciprocal().diag(), y)
    torch.testing.assert_close(fit.at(features, level[:, None]).mean, dense, atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_a_neighbourhood_holds_its_own_rows_and_the_nearest_others(seed):
    places = Draws(generator_for(seed)).unit(2000, 2)
    cover = Cover.build(places, core_rows=100, size=250)
    assert torch.equal(cover.route(places), cover.home)
    nearest = torch.cdist(places, places).topk(4, largest=False).indices
    found = [torch.isin(nearest[cover.home == index], rows).all(1) for index, rows in enumerate(cover.members)]
    assert torch.cat(found).float().mean() > 0.98


def test_fixed_point_steps_follow_a_clear_gradient_and_leave_a_faint_one_to_the_network():
    gradient = torch.tensor([[[400.0, 200.0]], [[2e-4, 1e-4]]])
    move, steps, totals = -torch.ones(2, 1), FixedPointSteps.start(2, like=torch.ones(2, 1)), []
    for _ in range(2):
        correction, steps = steps.correct(move, gradient, torch.arange(2), FULL_ROWS)
        totals.append((move + correction)[:, 0])
    assert np.log(2) < totals[0][0] < totals[1][0]
    assert totals[1][1].item() == pytest.approx(-1, abs=1e-3)


def test_parallel_work_keeps_its_order_and_the_callers_threads():
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        with torch.no_grad():
            done = list(in_parallel(lambda piece: (piece, torch.get_num_threads(), torch.is_grad_enabled()), range(5)))
        assert done == [(piece, 1, False) for piece in range(5)]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


def test_a_copy_of_a_context_row_is_certain_and_a_new_row_is_not(network, shrink):
    shrink()
    x, y, new_x, new_y = wiggly()
    twice = np.arange(ROWS) // 2
    regressor = PFNRegressor(network).fit(x.iloc[twice], y[twice])
    assert np.median(regressor.predict(x[:100], return_std=True)[1]) < 0.05
    low, high = regressor.predict_quantiles(new_x, [0.05, 0.95]).T
    assert 0.84 < np.mean((low < new_y) & (new_y < high)) < 0.96
