import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from support import houses

from pfnbench import PFNClassifier, PFNRegressor
from pfnbench.models import KernelPFN
from pfnbench.tables.encoding import TableEncoder
from pfnbench.tasks.stress import mixed_columns

X, Y = houses()
NEW_X, NEW_Y = houses(200, seed=1)


def predict(x=X, y=Y, new=NEW_X):
    return PFNRegressor().fit(x, y).predict(new)


@pytest.fixture(scope="module")
def clean():
    return predict()


@pytest.mark.parametrize("value", [1.0, np.nan, "same"])
def test_when_nothing_informs_the_answer_is_the_contexts_mean(value):
    blank = pd.DataFrame({"a": [value] * len(Y), "b": np.nan})
    assert predict(blank, Y, blank[:1])[0] == pytest.approx(Y.mean(), abs=0.05 * Y.std())
    assert PFNClassifier().fit(blank, Y.rank() > 90).predict_proba(blank[:1])[0, 1] == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    "extra",
    [
        lambda rows: 7,
        lambda rows: [1.0] + [np.nan] * (rows - 1),
        np.arange,
        lambda rows: [f"note {row} of {rows}" for row in range(rows)],
        lambda rows: pd.date_range("2020", periods=rows, tz="Asia/Tokyo"),
    ],
)
def test_a_useless_column_does_no_harm(extra):
    assert r2_score(NEW_Y, predict(X.assign(extra=extra(len(X))), Y, NEW_X.assign(extra=extra(len(NEW_X))))) > 0.99


def test_unknown_values(clean):
    np.testing.assert_allclose(predict(X.assign(late=np.nan), Y, NEW_X.assign(late="text")), clean, atol=0.5)
    np.testing.assert_array_equal(predict(new=NEW_X.assign(town="Oslo")), predict(new=NEW_X.assign(town=None)))


@pytest.mark.parametrize(
    "retyped",
    [
        NEW_X.convert_dtypes(),
        NEW_X.convert_dtypes(dtype_backend="pyarrow"),
        NEW_X.astype(object),
        NEW_X.astype(str),
        NEW_X.astype({"town": pd.CategoricalDtype(["Cork", "Ås", "Bree"]), "rooms": "category"}),
    ],
)
def test_values_are_matched_by_value_whatever_their_dtype(clean, retyped):
    np.testing.assert_allclose(predict(new=retyped), clean)


def test_every_spelling_of_missing_is_the_same():
    gaps = np.arange(len(X)) % 7 == 0
    plain = X.assign(big=(X["area"] > 99) * 1.0).mask(pd.Series(gaps), axis=0)
    nullable = plain.astype({"rooms": "Int64", "town": "string", "big": "boolean"})
    mixed = plain.astype(object).mask(pd.Series(gaps), pd.NA, axis=0)
    infinite = plain.fillna({"area": np.inf})
    for frame in (nullable, mixed, infinite):
        np.testing.assert_allclose(predict(frame, Y, frame), predict(plain, Y, plain))


@pytest.mark.parametrize("form", [lambda dates: dates, lambda dates: dates.dt.date, lambda dates: dates.astype(str)])
def test_dates_become_numbers(form):
    def dated(frame):
        return frame.assign(area=form(pd.Timestamp("2001") + pd.to_timedelta((frame["area"] * 10).round(), "D")))

    assert r2_score(NEW_Y, predict(dated(X), Y, dated(NEW_X))) > 0.99


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e12), (0, 1e-14), (1e9, 1e-3)])
def test_units_do_not_matter(clean, shift, scale):
    x, new = (frame.assign(area=frame["area"] * scale + shift) for frame in (X, NEW_X))
    np.testing.assert_allclose((predict(x, Y * scale + shift, new) - shift) / scale, clean, atol=0.02 * Y.std())


def test_a_constant_target_is_predicted():
    np.testing.assert_allclose(predict(y=Y * 0 + 3), 3)


def test_one_huge_cell_leaves_its_column_informative():
    assert r2_score(NEW_Y, predict(X.assign(area=X["area"].mask(X.index == 0, 1e20)))) > 0.98


@pytest.mark.parametrize("estimator", [PFNClassifier, PFNRegressor])
@pytest.mark.parametrize("bad", [np.nan, np.inf, None])
def test_a_missing_target_is_an_error(estimator, bad):
    with pytest.raises(ValueError):
        estimator().fit(X[:4], [0, 1, 1, bad])


def test_a_query_is_the_same_alone_and_among_many(clean, monkeypatch):
    regressor, sizes, answer = PFNRegressor().fit(X[:30], Y[:30]), [], KernelPFN.answer
    monkeypatch.setattr(KernelPFN, "answer", lambda self, state, x: sizes.append(x.shape[1]) or answer(self, state, x))
    many = regressor.predict(pd.concat([NEW_X[::-1]] * 500))
    assert sum(sizes) == 100_000
    assert max(sizes) < 20_000
    assert many[-1] == pytest.approx(regressor.predict(NEW_X[:1])[0], rel=1e-9)


@pytest.mark.parametrize(
    ("shape", "message"), [((1_000_001, 1), "limit of 1,000,000.*sample"), ((4, 2001), "limit of 2,000")]
)
def test_a_table_past_the_limit_is_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        PFNRegressor().fit(np.zeros(shape), np.arange(shape[0]))


def test_too_little_to_learn_from_is_an_error():
    with pytest.raises(ValueError, match="1 sample"):
        PFNRegressor().fit(X[:1], Y[:1])
    with pytest.raises(ValueError, match="one class"):
        PFNClassifier().fit(X, ["a"] * len(X))


def test_every_row_twice_gives_no_overconfidence():
    low, high = PFNRegressor().fit(pd.concat([X, X]), pd.concat([Y, Y])).predict_quantiles(NEW_X, [0.05, 0.95]).T
    assert np.mean((low < NEW_Y) & (high > NEW_Y)) > 0.8


@pytest.mark.parametrize("labels", [["z", "a"], [True, False], [7, -3]])
def test_probabilities_follow_classes(labels):
    classifier = PFNClassifier().fit(X, np.where(Y > 250, *labels))
    assert classifier.classes_.tolist() == sorted(labels)
    assert classifier.predict_proba(NEW_X[NEW_Y > 350])[:, 1].min() > 0.9


def test_many_classes_and_a_class_of_one_row():
    labels = np.r_[np.arange(200) % 24, 24]
    x = np.c_[labels % 5, labels // 5] + np.random.default_rng(0).normal(0, 0.05, (201, 2))
    assert PFNClassifier().fit(x, labels).score(x[:200] + 0.02, labels[:200]) > 0.95
    with pytest.raises(ValueError, match=r"25 classes.*limit of 10"):
        PFNClassifier("tabpfn_small").fit(x, labels)


def test_columns_in_another_order_are_an_error():
    with pytest.raises(ValueError, match="same order"):
        predict(new=NEW_X.iloc[:, ::-1])


def test_a_long_table_of_few_distinct_rows_gives_each_its_class_share():
    rng = np.random.default_rng(0)
    x, cells = rng.integers(2, size=(2400, 2)), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    y = rng.random(len(x)) < np.array([0.1, 0.7, 0.9, 0.4])[x @ [2, 1]]
    shares = [y[(x == cell).all(1)].mean() for cell in cells]
    np.testing.assert_allclose(PFNClassifier().fit(x, y).predict_proba(cells)[:, 1], shares, atol=0.04)


def test_a_noise_free_target_is_fitted_closely_and_honestly():
    x = np.random.default_rng(0).random((800, 3))
    y = np.sin(3 * x[:, 0] * x[:, 1]) + x[:, 2] ** 2
    mean, std = PFNRegressor().fit(x[:400], y[:400]).predict(x[400:], return_std=True)
    assert np.abs(mean - y[400:]).mean() < 0.003 * y.std()
    assert np.mean(np.abs(mean - y[400:]) < 2 * std) > 0.85


def test_a_category_with_thousands_of_levels_does_no_harm():
    x, y = houses(3200)
    x = x.assign(customer=[f"c{row // 2}" for row in range(len(x))])
    assert r2_score(NEW_Y, predict(x, y, NEW_X.assign(customer="c7"))) > 0.99


@pytest.mark.parametrize("empty_column", [False, True])
def test_an_all_float_table_encodes_as_it_does_column_by_column(empty_column):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 3))).astype({1: "float32"})
    table.iloc[0] = [np.inf, np.nan, -np.inf]
    fitted = table.assign(extra=np.nan if empty_column else 1.0)
    whole, apart = (
        TableEncoder().fit(fitted.astype(kind)).transform(fitted.fillna({"extra": 2}).astype(kind))
        for kind in ({}, object)
    )
    np.testing.assert_array_equal(whole, apart)
    assert np.isnan(whole[0, :3]).all()


def test_copies_of_context_rows_and_new_rows_keep_their_places():
    x, y = houses(60)
    rows = [*range(40), *range(15)]
    regressor, queries = PFNRegressor().fit(x.iloc[rows], y.iloc[rows]), x.iloc[[50, 3, 55, 41, 30, 7]]
    one_by_one = [regressor.predict(queries[row : row + 1], return_std=True) for row in range(len(queries))]
    np.testing.assert_allclose(regressor.predict(queries, return_std=True), np.concatenate(one_by_one, 1))


def test_a_target_along_mixtures_of_many_columns_is_found():
    x, y = mixed_columns(np.random.default_rng(0), 600)
    assert r2_score(y[600:], predict(x[:600], y[:600], x[600:])) > 0.9


def test_scattered_errors_cost_about_what_gaps_do():
    rng = np.random.default_rng(0)
    x = rng.normal(5, 1, (800, 6))
    y = x.sum(1) + 0.1 * rng.normal(size=800)
    hit = rng.random(x.shape) < 0.02
    with_errors, with_gaps = (
        np.mean((PFNRegressor().fit(table[:300], y[:300]).predict(table[300:]) - y[300:]) ** 2)
        for table in (np.where(hit, x * rng.uniform(5, 100, x.shape), x), np.where(hit, np.nan, x))
    )
    assert with_errors < 1.5 * with_gaps


def test_far_cells_that_are_real_still_count():
    rng = np.random.default_rng(0)
    x = rng.random((600, 4))
    x[::40, 0] = rng.uniform(10, 60, 15)
    y = x[:, 0] + x[:, 1]
    assert PFNRegressor().fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.95


def test_too_many_classes_or_outputs_for_the_rows_are_refused():
    x = np.zeros((100_000, 1))
    with pytest.raises(ValueError, match="rows times classes"):
        PFNClassifier().fit(x, np.arange(len(x)) % 400)
    with pytest.raises(ValueError, match="rows times outputs"):
        PFNRegressor().fit(x, np.zeros((len(x), 21)))


def test_estimators_do_not_share_their_weights():
    first = PFNRegressor().fit(X[:30], Y[:30])
    before = first.predict(NEW_X[:3])
    for parameter in first.network_.parameters():
        parameter.data.zero_()
    assert np.array_equal(PFNRegressor().fit(X[:30], Y[:30]).predict(NEW_X[:3]), before)
