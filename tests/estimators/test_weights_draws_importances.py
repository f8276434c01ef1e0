import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from support import houses

from pfnbench import PFNClassifier, PFNRegressor


@pytest.mark.parametrize("light", [1 / 3, 1e-3])
def test_two_populations_count_by_their_weights(light):
    rng = np.random.default_rng(0)
    x, second = rng.normal(size=(400, 2)), np.arange(400) % 2 == 1
    weight, queries = np.where(second, light, 1), rng.normal(size=(100, 2))
    y = np.where(second, -1, 1) * x[:, 0] + 0.3 * rng.normal(size=400)
    slope = np.polyfit(queries[:, 0], PFNRegressor().fit(x, y, sample_weight=weight).predict(queries), 1)[0]
    assert slope == pytest.approx((1 - light) / (1 + light), abs=0.12)
    labels = (x[:, 0] > 0) ^ second
    probability = PFNClassifier().fit(x, labels, sample_weight=weight).predict_proba(queries[queries[:, 0] > 0.5])
    assert probability[:, 1].mean() == pytest.approx(1 / (1 + light), abs=0.1)


def test_weights_that_follow_the_target_move_the_mean_to_the_weighted_mean():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 2)), rng.normal(size=400)
    weight = np.where(y > 0, 4, 1)
    predicted = PFNRegressor().fit(x, y, sample_weight=weight).predict(rng.normal(size=(100, 2)))
    assert predicted.mean() == pytest.approx(np.average(y, weights=weight), abs=0.08)


@pytest.mark.parametrize("model", ["kernel", "tabpfn_small"])
def test_a_class_weight_multiplies_its_odds_and_zero_drops_a_row(model):
    x, price = houses(60)
    y, kept = (price > 250).to_numpy(), np.arange(60) % 4 > 0
    plain = PFNClassifier(model).fit(x[kept], y[kept]).predict_proba(x)
    weighted = PFNClassifier(model).fit(x, y, sample_weight=1000 * kept * np.where(y, 4, 1)).predict_proba(x)
    np.testing.assert_allclose(weighted[:, 1] / weighted[:, 0], 4 * plain[:, 1] / plain[:, 0], rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "weight", "message"),
    [
        ("kernel", -np.ones(20), "negative"),
        ("kernel", np.full(20, np.nan), "NaN"),
        ("kernel", np.ones(19), "each of 20 rows"),
        ("tabpfn_small", np.arange(20), "takes no weights"),
    ],
)
def test_weights_that_cannot_count_are_refused(model, weight, message):
    with pytest.raises(ValueError, match=message):
        PFNRegressor(model).fit(*houses(20), sample_weight=weight)


@pytest.mark.parametrize("model", ["kernel", "tabpfn_small"])
def test_draws_follow_the_predictive_distribution_and_the_seed(model):
    x, y = houses(60)
    regressor = PFNRegressor(model).fit(x, y)
    draws, levels = regressor.sample(x[:2], 600, random_state=0), np.linspace(0.001, 0.999, 200)
    assert draws.shape == (2, 600)
    for own, quantiles in zip(draws, regressor.predict_quantiles(x[:2], levels), strict=True):
        assert kstest(np.interp(own, quantiles, levels), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(draws)[0, 1]) < 0.15
    assert np.array_equal(*(regressor.sample(x[:2], 3, random_state=1) for _ in range(2)))


def test_draws_of_a_mostly_zero_output_are_exactly_zero_that_often():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    y = np.c_[(rng.random(200) < 0.2) * rng.gamma(3, size=200), x[:, 0]]
    draws = PFNRegressor().fit(x, y).sample(rng.normal(size=(50, 2)), 40, random_state=np.random.RandomState(0))
    assert draws.shape == (50, 2, 40)
    assert (draws == 0).mean((0, 2)) == pytest.approx([(y[:, 0] == 0).mean(), 0], abs=0.04)


def test_importances_are_the_users_columns_shares_of_the_variance():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {"id": [f"r{row}" for row in range(300)], "a": rng.normal(size=300), "noise": rng.normal(size=300)}
    )
    x["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=300), "D")
    weekend = x["day"].dt.weekday >= 5
    y = 2 * x["a"] + weekend / weekend.std() + 0.2 * rng.normal(size=300)
    assert PFNRegressor().fit(x, y).feature_importances_ == pytest.approx([0, 0.8, 0, 0.2], abs=0.06)
    assert PFNClassifier().fit(x, x["a"] > 0).feature_importances_ == pytest.approx([0, 1, 0, 0], abs=0.03)
    assert not hasattr(PFNRegressor(), "feature_importances_")
