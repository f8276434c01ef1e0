"""Ordinary tables on which a model can be confidently wrong, each with the answer that its generating process gives."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes
from sklearn.metrics import log_loss
from support import houses, run

from pfnbench import PFNClassifier, PFNRegressor
from pfnbench.models import load_model
from pfnbench.tasks.calibration import Setting
from pfnbench.tasks.stress import mixed_columns


def coverage(regressor, x, y):
    low, high = regressor.predict_quantiles(x, [0.05, 0.95]).T
    return np.mean((low <= y) & (y <= high))


def fits(setting, draws=3):
    for seed in range(draws):
        x, y = setting.draw(np.random.default_rng(seed), 150)
        yield PFNRegressor().fit(x[:-150], y[:-150]), y[:-150], x[-150:], y[-150:]


@pytest.mark.parametrize("target", ["95% zeros", "70% zeros", "25% zeros", "rare counts", "heavy tail"])
def test_predictions_average_to_the_targets_mean(target):
    for regressor, known, x, y in fits(Setting(target=target, rows=400), draws=2):
        assert abs(regressor.predict(x).mean() - known.mean()) < 3 * known.std() * (1 / 400 + 1 / 150) ** 0.5
        assert regressor.predict(x).mean() > 0.6 * known.mean()
        assert coverage(regressor, x, y) > 0.8


@pytest.mark.parametrize(
    "setting",
    [
        Setting(gaps="queries", noise="light"),
        Setting(gaps="unseen category", noise="light"),
        Setting(gaps="rare", noise="light"),
        Setting(copies="with an id"),
        Setting(copies="with a jitter"),
        Setting(copies="with an id", gaps="everywhere"),
        Setting(noise="none"),
        Setting(rows=60, columns=400, noise="heavy"),
    ],
    ids=lambda setting: setting.name,
)
def test_intervals_cover(setting):
    assert 0.83 < np.mean([coverage(regressor, x, y) for regressor, _, x, y in fits(setting)]) < 0.97


@pytest.mark.parametrize("disguise", ["id", "batch", "jitter"])
def test_disguised_copies_do_as_plain_ones(disguise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(380, 4))
    y, order = x[:, 0] + rng.normal(size=380) > 0, np.r_[np.arange(80).repeat(4), 80:380]
    x, y = x[order], y[order]
    disguised = {
        "id": np.c_[x, rng.random(620)],
        "batch": np.c_[x, rng.integers(3, size=620)],
        "jitter": x + 0.01 * rng.normal(size=x.shape),
    }[disguise]
    plain, found = (
        log_loss(y[320:], PFNClassifier().fit(t[:320], y[:320]).predict_proba(t[320:])) for t in (x, disguised)
    )
    assert found < plain + 0.04


def test_a_stray_target_does_not_move_the_others_and_a_sentinel_counts_in_the_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    y = x[:, 0] + 0.1 * rng.normal(size=400)
    assert PFNRegressor().fit(x[:300], np.r_[1e6, y[1:300]]).score(x[300:], y[300:]) > 0.98
    regressor = PFNRegressor().fit(x[:300], np.r_[[999_999] * 9, y[9:300]])
    assert regressor.predict(x[300:]).mean() == pytest.approx(0.03 * 999_999, rel=0.4)
    assert np.abs(regressor.predict_quantiles(x[300:], [0.5])[:, 0] - y[300:]).mean() < 0.12


@pytest.mark.parametrize("target", ["heavy tail", "25% zeros", "70% zeros"])
def test_an_amount_is_never_predicted_below_zero(target):
    ((regressor, _, x, _),) = fits(Setting(target=target, noise="heavy"), draws=1)
    assert regressor.predict_quantiles(x, [0.001]).min() >= 0


def test_a_target_that_was_always_zero_is_covered():
    x = np.random.default_rng(0).normal(size=(30, 3))
    assert coverage(PFNRegressor().fit(x[:15], np.zeros(15)), x[15:], np.zeros(15)) == 1


def test_a_wide_table_of_noise_is_no_worse_than_a_coin():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(260, 400)), rng.integers(2, size=260)
    assert log_loss(y[60:], PFNClassifier().fit(x[:60], y[:60]).predict_proba(x[60:])) < np.log(2) + 0.04


def test_a_blank_column_widens_the_interval_by_what_it_knew():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    regressor = PFNRegressor().fit(x, 2 * x[:, 0] + 0.1 * rng.normal(size=300))
    _, std = regressor.predict([[np.nan, 0.0], [0.0, np.nan]], return_std=True)
    assert std == pytest.approx([2, 0.1], rel=0.3)


def test_one_bad_cell_makes_no_cliff_and_a_doubtful_query_gets_a_wide_answer():
    rng = np.random.default_rng(0)
    x = rng.random((300, 2))
    y = 10 * x[:, 0] + 0.1 * rng.normal(size=300)
    x[0, 0] = -999
    far = np.c_[np.linspace(1, 5, 41), np.full(41, 0.5)]
    probability = PFNClassifier().fit(x, y > 7).predict_proba(far)[:, 1]
    assert probability.min() > 0.6
    assert np.abs(np.diff(probability)).max() < 0.05
    low, high = PFNRegressor().fit(x, y).predict_quantiles([[5, 0.5], [1e20, 0.5]], [0.05, 0.95]).T
    assert low[0] < 10 < 50 < high[0]
    assert 0 < low[1] < 2 < 8 < high[1] < 10.5


def test_every_category_counts_however_many_there_are():
    rng = np.random.default_rng(0)
    level, effect = np.arange(500) // 2, rng.normal(size=250)
    x = pd.DataFrame({place: pd.Categorical(rng.permutation(level) if place else level) for place in range(8)})
    regressor = PFNRegressor().fit(x, effect[level] + 0.1 * rng.normal(size=500))
    queries = x.apply(lambda column: column if column.name == 0 else column.sample(frac=1, random_state=0).array)
    assert regressor.score(queries, effect[level]) > 0.9


def test_units_column_order_constants_and_class_names_move_nothing():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    rewritten = x.assign(bmi=x["bmi"] * 0.0929 + 3, constant=3.0).iloc[:, ::-1]
    plain, other = (
        PFNRegressor().fit(table[:300], unit * y[:300]).predict(table[300:]) / unit
        for table, unit in ((x, 1), (rewritten, 7))
    )
    assert np.abs(plain - other).max() < 0.002 * y.std()
    plain = PFNClassifier().fit(x[:300], y[:300] > 140).predict_proba(x[300:])
    other = PFNClassifier().fit(rewritten[:300], y[:300] <= 140).predict_proba(rewritten[300:])
    np.testing.assert_allclose(plain, other[:, ::-1], atol=0.002)


def test_nor_do_they_on_a_table_that_is_read_in_blocks():
    (x, y), model = houses(700), load_model("kernel")
    x["new"], model.refine_rows = pd.Categorical(y.index % 3 == 0).rename_categories(["no", "yes"]), 150
    rewritten = x.assign(
        area=x["area"] * 10.76, town=x["town"].str[::-1], new=x["new"].cat.rename_categories(["z", "a"])
    )
    plain, other = (PFNRegressor(model).fit(t[:600], y[:600]).predict(t[600:]) for t in (x, rewritten.iloc[:, ::-1]))
    assert np.abs(plain - other).max() < 0.002 * y.std()


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_two_rows_in_a_thousand_stays_that_rare(seed):
    x = np.random.default_rng(seed).normal(size=(1300, 4))
    probability = PFNClassifier().fit(x[:1000], np.arange(1000) < 2).predict_proba(x[1000:])[:, 1]
    assert 0.0005 < probability.mean() < 0.006


def test_a_callers_autocast_has_no_effect():
    x, y = load_diabetes(return_X_y=True)
    expected = PFNRegressor().fit(x[:100], y[:100]).predict(x[100:110])
    with torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_array_equal(PFNRegressor().fit(x[:100], y[:100]).predict(x[100:110]), expected)


def test_a_fixed_scale_model_answers_in_ordinary_units_or_refuses(here):
    run("train trainer.max_steps=60 trainer.validations=1 trainer.validation_batches=1 logger=csv out=run")
    rng = np.random.default_rng(0)
    x = rng.uniform(500, 1500, (120, 1))
    predicted = PFNRegressor("run").fit(x, 100 * x[:, 0]).predict([[700], [1300]])
    assert predicted == pytest.approx([70_000, 130_000], abs=10_000)
    with pytest.raises(ValueError, match="features from 0 to 1"):
        PFNRegressor("run").fit(x, rng.normal(size=120))


def test_a_target_along_mixtures_of_columns_is_found():
    x, y = mixed_columns(np.random.default_rng(0), 600)
    assert PFNRegressor().fit(x[:600], y[:600]).score(x[600:], y[600:]) > 0.95


def test_each_of_several_outputs_gets_the_answer_that_it_would_get_alone():
    x = np.random.default_rng(0).normal(size=(70, 3))
    y = np.c_[x[:, 0] * x[:, 1], np.sin(x[:, 2])]
    together, alone = (PFNRegressor().fit(x[:60], own[:60]).predict(x[60:]) for own in (y, y[:, 1]))
    np.testing.assert_allclose(together[:, 1], alone, atol=1e-6)
