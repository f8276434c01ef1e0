import numpy as np
import pandas as pd
import pytest

from pfnbench.report.agreement import agreement, causes, far_tables
from pfnbench.report.published import beside_published, published_scores
from pfnbench.report.sections import robustness
from pfnbench.report.statistics import Comparison, critical_difference, half_width, normalise, with_entries


def cells(*rows):
    frame = pd.DataFrame(rows, columns=["dataset", "fold", "method", "outcome", "level"][: len(rows[0])])
    status = frame["outcome"].map(lambda outcome: outcome if isinstance(outcome, str) else "ok")
    frame = frame.assign(
        status=status, rmse=pd.to_numeric(frame["outcome"], errors="coerce"), level=frame.get("level", 0.0)
    )
    perturbation = np.where(frame["level"] > 0, "outliers", "none")
    return with_entries(
        frame.assign(
            r2=-frame["rmse"],
            kind="regression",
            budget_s=0.0,
            candidate_limit=0,
            perturbation=perturbation,
            fit_s=1,
            predict_s=1,
        )
    )


def compare(*rows, pool=()):
    return Comparison.of(cells(*rows), "regression", pool)


def test_folds_are_averaged_before_normalising_and_the_mean_stays_outside():
    rows = [
        ("t", 0, "a", 1),
        ("t", 1, "a", 3),
        ("t", 0, "b", 4),
        ("t", 1, "b", 2),
        ("t", 0, "c", 6),
        ("t", 1, "c", 6),
        ("t", 0, "mean", 99),
        ("t", 1, "mean", 99),
    ]
    summary = compare(*rows).summary()
    assert summary["norm. RMSE"].to_dict() == {"a": 1, "b": 0.75, "c": 0}
    assert summary["win rate"].tolist() == [1, 0.5, 0]
    assert compare(*rows, pool=["a", "b"]).normalised.mean().to_dict() == {"a": 1, "b": 0}


def test_ties_and_lone_methods():
    assert compare(("t", 0, "a", 1), ("t", 0, "b", 1)).summary()["norm. RMSE"].tolist() == [1, 1]
    assert compare(("t", 0, "a", 1)).summary()["norm. RMSE"].tolist() == [1]


def test_a_failure_scores_worst_and_an_unsupported_table_is_left_out():
    comparison = compare(
        ("t", 0, "a", "crashed: x"), ("t", 0, "b", 5), ("u", 0, "a", "unsupported: x"), ("u", 0, "b", 1)
    )
    assert comparison.normalised.to_dict("index") == {"t": {"b": 1, "a": 0}}
    partly = compare(("t", 0, "a", 1), ("t", 1, "a", "timeout: x"), ("t", 0, "b", 2), ("t", 1, "b", 9))
    assert partly.raw.loc["t", "a"] == -5


def test_wilcoxon_and_intervals():
    summary = compare(
        *(
            (f"t{table}", 0, method, error)
            for table in range(8)
            for method, error in (("a", 1), ("b", 2 + table), ("c", 20))
        )
    ).summary()
    assert summary.loc["b", "p vs first"] == pytest.approx(2 / 2**8)
    assert summary.loc["b", "95% low"] < summary.loc["b", "norm. RMSE"] < summary.loc["b", "95% high"]
    assert half_width(pd.Series([1.0, 2, 3])) == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.01)  # Demšar (2006)


def test_robustness_normalises_once_across_levels():
    _, scores, changes = robustness(
        cells(("t", 0, "a", 1, 0), ("t", 0, "b", 2, 0), ("t", 0, "a", 3, 100), ("t", 0, "b", 5, 100)), "regression"
    )
    assert scores.frame.to_dict("list") == {"a": [1, 0.5], "b": [0.75, 0]}
    assert changes.frame.to_dict("list") == {"a": [-2], "b": [-3]}


def test_published_scores_are_marked_and_checked_against_ours():
    comparison = compare(("boston", 0, "catboost", 2 * 2.8746))
    (scores,), (gaps,) = beside_published(comparison), agreement(comparison)
    assert "CatBoost (published)" in scores.frame.index
    assert "other folds" in scores.caption
    assert gaps.frame.loc["catboost", "far off"] == "boston -1.00"
    assert normalise(published_scores("classification")).mean()["TabPFN"] == pytest.approx(0.98, abs=0.01)


def test_a_far_gap_is_split_into_folds_tuning_and_the_rest():
    published = -published_scores("regression")["CatBoost"]
    # Multiples of the published RMSE: the default on the first fold, tuned on it, and the default on the second.
    multiples = {
        "boston": (1.4, 1.4, 0.6),
        "socmob": (1.4, 1.0, 1.4),
        "tecator": (2.0, 1.5, 2.0),
        "kin8nm": (1.5, None, 1.5),
        "cars": (1.0, 0.5, 1.0),
        "quake": (1.0, 1.0, 3.0),
    }

    def scored(place, fold):
        rows = [(name, fold, "catboost", own[place] * published[name]) for name, own in multiples.items() if own[place]]
        return cells(*rows)

    few = pd.concat([scored(0, 0), with_entries(scored(1, 0).assign(budget_s=30.0, tune_s=30.0))], ignore_index=True)
    assert far_tables(few) == {"catboost": ["boston", "cars", "kin8nm", "socmob", "tecator"]}
    every_fold = pd.concat([scored(0, 0), scored(2, 1)], ignore_index=True).query("dataset != 'quake'")
    (table,) = causes(few, every_fold, "regression")
    found = table.frame.droplevel("method")
    assert found["cause"].to_dict() == {
        "boston": "folds",
        "socmob": "tuning",
        "tecator": "behind after tuning",
        "kin8nm": "behind, and not tuned here",
        "cars": "ours is better",
    }
    assert found.loc["tecator", "left"] == pytest.approx(-0.5)
    assert not causes(few, every_fold, "classification")
