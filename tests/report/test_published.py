import pandas as pd
import pytest
from support import SHARED

from pfnbench.report.agreement import agreement, causes, far_tables
from pfnbench.report.entries import with_entries
from pfnbench.report.published import beside_published, published_scores
from pfnbench.report.statistics import comparisons, normalise
from pfnbench.report.tabarena import published_errors, shares_beaten


def test_the_papers_scores_are_marked_and_checked_against_ours(cells):
    rows = [("boston", 0, "catboost", 2 * 2.8746)]
    (comparison,) = comparisons(cells(rows))
    (scores,), (gaps,) = beside_published(comparison), agreement(comparison)
    assert "CatBoost (published)" in scores.frame.index
    assert "other folds" in scores.caption
    assert "recomputed" in beside_published(*comparisons(cells(rows, published_folds="tabpfn_paper")))[0].caption
    assert gaps.frame.loc["catboost", "far off"] == "boston -1.00"
    assert normalise(published_scores("classification")).mean()["TabPFN"] == pytest.approx(0.98, abs=0.01)


@pytest.mark.skipif(not (SHARED / "data" / "tabarena").exists(), reason="needs the list of the mirrored tables")
def test_published_methods_get_their_known_shares():
    tables = pd.read_csv(SHARED / "data" / "tabarena" / "manifest.csv").query("rows < 30000")
    errors = published_errors()[0].loc[tables["name"]]
    known = {"TabICLv2 (default)": 0.875, "TabPFN-3 (default)": 0.866, "TabPFN-2.5 (default)": 0.817}
    known |= {"RealMLP (tuned + ensemble)": 0.758, "AutoGluon 1.4 (best, 4h)": 0.721, "TabPFN v2 (default)": 0.616}
    known |= {"CatBoost (tuned)": 0.569, "Random forest (default)": 0.232}
    assert shares_beaten(errors, errors).mean()[list(known)].to_dict() == pytest.approx(known, abs=1e-3)


def test_a_copy_of_a_published_method_ties_with_it_on_tabarena(stored, report, undrawn, here):
    errors = published_errors()[0].loc[["diabetes", "anneal", "wine_quality"]]
    theirs = errors["CatBoost (tuned)"]
    rows = [
        ("diabetes", 0, "ours", 1 - theirs["diabetes"], 9, None, "classification"),
        ("anneal", 0, "ours", 0.1, theirs["anneal"], None, "classification"),
        ("wine_quality", 0, "ours", None, None, theirs["wine_quality"], "regression"),
        ("wine_quality", 1, "ours", None, None, 99, "regression"),
    ]
    stored("a", rows, "dataset fold method roc_auc log_loss rmse kind", published_folds="tabarena")
    table = report("a --published")("tabarena")
    assert len(table) == 1 + errors.notna().any().sum()
    assert table.loc["CatBoost (tuned)", ["wins", "ties", "losses"]].tolist() == [0, 3, 0]
    assert (
        table.loc["ours", ["share beaten", "Elo"]].tolist()
        == table.loc["CatBoost (tuned)", ["share beaten", "Elo"]].tolist()
    )
    assert table.loc["KNN (default)", "wins"] == (errors["KNN (default)"] > theirs).sum()
    assert table.loc["Random forest (default)", "Elo"] == 1000
    assert not list(here.glob("a/tables/*_published.csv"))


def test_a_far_gap_is_split_into_folds_tuning_and_the_rest(cells):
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
        return cells(rows)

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
