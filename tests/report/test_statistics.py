import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from pfnbench.report.differences import differences
from pfnbench.report.elo import elo
from pfnbench.report.robustness import robustness
from pfnbench.report.sections import main_table
from pfnbench.report.statistics import View, comparisons, raw_means
from pfnbench.report.uncertainty import critical_difference, estimate, half_width, holm, wilcoxon
from pfnbench.scoring import METRICS

AUC = "dataset fold method roc_auc level"


def compare(cells, **view):
    (comparison,) = comparisons(cells, View(**view))
    return comparison


def summary(cells, **view):
    return main_table(compare(cells, **view), "main").frame


def test_folds_are_averaged_before_normalising_and_the_mean_stays_outside(cells):
    errors = {"a": (1, 3), "b": (4, 2), "c": (6, 6), "mean": (99, 99)}
    scored = cells([("t", fold, method, own[fold]) for method, own in errors.items() for fold in (0, 1)])
    assert summary(scored)["norm. RMSE"].to_dict() == {"a": 1, "b": 0.75, "c": 0}
    assert summary(scored)["win rate"].tolist() == [1, 0.5, 0]
    assert summary(scored, pool=["a", "b"])["norm. RMSE"].to_dict() == {"a": 1, "b": 0}


def test_ties_survive_rounding_and_a_lone_method_scores(cells):
    aucs = {"a": [2 / 3, 1, 1], "b": [5 / 6, 5 / 6, 1], "c": [0.5] * 3}
    rows = [(t, f, name, round(auc, 10)) for t in "tu" for name, own in aucs.items() for f, auc in enumerate(own)]
    table = summary(cells(rows, AUC))
    assert (table["norm. AUC"].tolist(), table["rank"].tolist()) == ([1, 1, 0], [1.5, 1.5, 3])
    assert differences(compare(cells(rows, AUC), reference="a")).loc["b", ["Δ AUC", "ties"]].tolist() == [0, 2]
    assert summary(cells([("t", 0, "a", 1)]))["norm. RMSE"].tolist() == [1]


def test_a_failure_scores_no_better_than_the_worst_or_the_mean_baseline(cells):
    rows = [("t", 0, "a", 1), ("t", 1, "a", "timeout: x"), ("t", 0, "b", 2), ("t", 1, "b", 9)]
    assert compare(cells(rows)).raw.loc["t", "a"] == -5
    assert compare(cells(rows, floor_rmse=19.0)).raw.loc["t", "a"] == -10
    assert compare(cells([*rows, ("t", 1, "mean", 29)])).raw.loc["t", "a"] == -15
    # Without either, R² = 0.75 beside an RMSE of 9 tells that the target's spread is 18.
    assert compare(cells(rows, r2=0.75)).raw.loc["t", "a"] == -9.5
    flaky = [("t", fold, "flaky", "error: x" if fold else 0.901) for fold in range(10)]
    scored = cells(flaky + [("t", fold, "steady", 0.9) for fold in range(10)], AUC)
    assert list(summary(scored).index) == ["steady", "flaky"]
    assert raw_means(scored).loc["flaky", "AUC"] == pytest.approx(0.5401)


def test_failing_never_raises_a_score_or_a_rank(cells):
    rng = np.random.default_rng(0)
    for _ in range(6):
        rows = [[table, fold, method, rng.uniform(0.5, 1)] for table in "tu" for fold in (0, 1) for method in "abc"]
        before = compare(cells(rows, AUC))
        for row in rows:
            row[3] = "crashed: x" if row[2] == "a" and rng.random() < 0.6 else row[3]
        after = compare(cells(rows, AUC))
        assert (after.normalised["a"] <= before.normalised["a"]).all()
        assert (after.ranks["a"] >= before.ranks["a"]).all()


def test_an_unsupported_table_is_left_out_and_a_total_failure_is_last(cells):
    rows = [("t", 0, "a", "crashed: x"), ("t", 0, "b", 5), ("u", 0, "a", "unsupported: x"), ("u", 0, "b", 1)]
    assert compare(cells(rows)).normalised.to_dict("index") == {"t": {"b": 1, "a": 0}}


def test_a_metric_with_an_ideal_value_ranks_by_distance(cells):
    scored = cells([("t", 0, method, 1) for method in "abc"], coverage=[1.0, 0.88, 0.5])
    assert list(compare(scored, metrics=[METRICS["coverage"]]).raw) == ["b", "a", "c"]


def test_tests_and_intervals_agree_with_scipy_and_the_literature(cells):
    errors = [(f"t{table}", 0, *own) for table in range(8) for own in (("a", 1), ("b", 2 + table), ("c", 20))]
    table = summary(cells(errors))
    assert table.loc["b", "p vs first"] == pytest.approx(2 / 2**8)
    assert table.loc["b", "95% low"] < table.loc["b", "norm. RMSE"] < table.loc["b", "95% high"]
    for gaps in ([1, 1, -1, 0, 2, 2, 3], np.random.default_rng(0).normal(0.3, 1, 30)):
        assert wilcoxon(pd.Series(gaps)) == pytest.approx(stats.wilcoxon(gaps).pvalue)
    assert half_width(pd.Series([1.0, 2, 3])) == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.01)  # Demšar (2006)
    assert holm(pd.Series([0.01, 0.04, 0.03, 0.005])).tolist() == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_lucky_seeds_are_not_taken_for_a_better_method():
    rng = np.random.default_rng(0)

    def method():
        return pd.DataFrame(rng.normal(size=(40, 1)) + rng.normal(size=3) + rng.normal(0, 0.5, (40, 3)))

    # A test over tables alone would reject in about half of these.
    assert 0.01 < np.mean([estimate(method(), method()).p < 0.05 for _ in range(200)]) < 0.1
    first, second = rng.normal(size=(2, 1, 4))
    welch, ours = stats.ttest_ind(first[0], second[0], equal_var=False), estimate(*map(pd.DataFrame, (first, second)))
    assert (ours.p, ours.low) == pytest.approx((welch.pvalue, welch.confidence_interval().low))


def test_differences_in_the_targets_units_are_in_percent(cells):
    rows = [
        (f"t{power}", 0, name, 10**power * error)
        for power in range(7)
        for name, error in zip("abc", (9, 11, 11.5), strict=True)
    ]
    table = differences(compare(cells(rows), reference="b"))
    assert table.loc["a", ["Δ RMSE (%)", "wins", "p (Holm)"]].tolist() == pytest.approx([-20, 7, 2 * 2 / 2**7])
    assert table["verdict"].to_dict() == {"a": "better", "c": "worse"}


def test_elo_is_a_logistic_regression_on_the_matches():
    scores = pd.DataFrame(np.random.default_rng(0).normal([0, 0.5, 1, 9], 1, (20, 4)).round(), columns=list("abcd"))
    pairs = [(row, a, b) for row in scores.to_numpy() for a in range(4) for b in range(a)]
    # Each match counts twice, and a tie as one win and one loss.
    x = np.log(10) * np.array([np.eye(4)[a] - np.eye(4)[b] for _, a, b in pairs] * 2)
    y = [row[a] > row[b] for row, a, b in pairs] + [row[a] >= row[b] for row, a, b in pairs]
    expected = 400 * LogisticRegression(fit_intercept=False, tol=1e-9).fit(x, y).coef_[0]
    ratings = elo(scores, "a")
    np.testing.assert_allclose(ratings["Elo"], 1000 + expected - expected[0], atol=0.1)
    assert ratings.loc["c", "low"] < ratings.loc["c", "Elo"] < ratings.loc["c", "high"]
    # More splits of one table do not make it weigh more.
    pd.testing.assert_frame_equal(elo(scores.loc[[0, 0, *scores.index]], "a"), ratings)


def test_robustness_normalises_once_across_levels_and_names_its_axis(cells):
    rows = [("t", 0, "a", 1, 0), ("t", 0, "b", 2, 0), ("t", 0, "a", 3, 100), ("t", 0, "b", 5, 100)]
    picture, scores, _, changes = robustness(cells(rows, r2=[0.9, 0.8, 0.7, 0.5]), "regression")
    assert scores.frame[["a", "b"]].to_dict("list") == {"a": [1, 0.5], "b": [0.75, 0]}
    assert changes.frame[["a", "b"]].iloc[0].tolist() == pytest.approx([-0.2, -0.3])
    assert picture.figure.axes[0].get_xlabel() == "largest factor"


def test_robustness_counts_failures_and_repeats(cells):
    clean = [(table, 0, method, auc, 0) for table, auc in (("easy", 0.99), ("hard", 0.6)) for method in "ab"]
    damaged = [
        ("easy", 0, "a", 0.95, 9),
        ("hard", 0, "a", "error: x", 9),
        ("easy", 0, "b", 0.95, 9),
        ("hard", 0, "b", 0.56, 9),
    ]
    changes = robustness(cells(clean + damaged, AUC), "classification")[3].frame.iloc[0]
    assert changes[["a", "b"]].tolist() == pytest.approx([-0.07, -0.04])
    poor = cells([("t", 0, "a", 0.3, 0), ("t", 0, "a", "timeout: x", 9)], AUC)
    assert robustness(poor, "classification")[3].frame["a"].tolist() == [0]
    repeated = [("t", 0, "a", 0.9, 0, 0), *(("t", 0, "a", 0.6 + repeat / 10, 9, repeat) for repeat in range(3))]
    changes = robustness(cells(repeated, f"{AUC} repeat"), "classification")[3].frame.iloc[0]
    assert changes.tolist() == pytest.approx([-0.2, 0.4303 / 3**0.5], abs=1e-4)
