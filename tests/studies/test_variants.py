import itertools

import pandas as pd
import pytest
from omegaconf import OmegaConf

from pfnbench.report.entries import with_entries, with_groups
from pfnbench.studies.dva.claims import claims_by_reading
from pfnbench.studies.variants import contrast_sections, damage_section


def test_effects_are_paired_by_table_and_averaged_over_the_other_choice_and_the_seeds():
    # DVA adds 2 on the transformer and 4 on the CNN, and the CNN adds 1 under VA, on a scale from 0 to 10.
    gains = {"transformer va": 2, "transformer dva": 4, "cnn va": 3, "cnn dva": 7}
    rows = [
        (table, f"{name}/{seed}", seed, level + (gain + seed - 0.5) / 100)
        for (table, level), (name, gain), seed in itertools.product({"a": 0.6, "b": 0.8}.items(), gains.items(), (0, 1))
    ]
    rows += [("a", "worst", None, 0.6), ("a", "best", None, 0.7), ("b", "worst", None, 0.8), ("b", "best", None, 0.9)]
    scores = pd.DataFrame(rows, columns=["dataset", "method", "seed", "roc_auc"]).assign(
        kind="classification", fold=0, status="ok", perturbation="none", level=0, budget_s=0, candidate_limit=0
    )
    scores["archived"] = scores["method"].map({"best": "an earlier release"})
    settings = {"backbones": ["transformer", "cnn"], "rules": ["va", "dva"], "rivals": ["best"]}
    settings = OmegaConf.create(settings | {"network": {}, "other_models": None})
    table, leads = (part.items[0].frame for part in contrast_sections(settings, with_groups(with_entries(scores), [])))
    assert leads["difference"].droplevel("kind").to_dict() == pytest.approx(
        {(name, "best (archived)"): gain / 10 - 1 for name, gain in gains.items()}
    )
    assert table["difference"].droplevel("kind").to_dict() == pytest.approx(
        {
            ("dva - va", "all backbones"): 0.3,
            ("dva - va", "transformer"): 0.2,
            ("dva - va", "cnn"): 0.4,
            ("cnn - transformer", "all rules"): 0.2,
        }
    )
    assert (table["wins"] == 2).all()
    assert (table["95% low"] < table["difference"] - 0.05).all(), "the seeds' spread must widen the interval"


def test_the_effect_on_damage_is_a_difference_of_changes_so_a_lower_start_does_not_count():
    clean, lost = {"cnn va": 0.9, "cnn dva": 0.6}, {"cnn va": 0.1, "cnn dva": 0.25}
    conditions = {"none": 0, "uninformative": 0.9}
    rows = [
        (table, f"{name}/{seed}", seed, damage, level, clean[name] - seed / 10 - lost[name] * share * bool(level))
        for (table, share), name, seed, (damage, level) in itertools.product(
            {"a": 0.8, "b": 1.2}.items(), clean, (0, 1), conditions.items()
        )
    ]
    scores = pd.DataFrame(rows, columns=["dataset", "method", "seed", "perturbation", "level", "r2"]).assign(
        kind="regression", fold=0, status="ok", budget_s=0, candidate_limit=0
    )
    settings = OmegaConf.create({"backbones": ["cnn"], "rules": ["va", "dva"], "other_models": None})
    (table,) = damage_section(settings, with_groups(with_entries(scores), [])).items
    assert table.frame["difference"].to_dict() == pytest.approx(
        {("regression", "uninformative 0.9", "dva - va", "all backbones"): -0.15}
    )
    assert table.frame["losses"].item() == 2


def test_each_reading_of_dva_gets_its_own_verdicts():
    losses = {"mean": 1.0, "transformer va": 0.95, "transformer dva": 0.99, "transformer dva_feedback": 0.2}
    rows = [(table, name, kl) for table in "ab" for name, kl in losses.items()]
    cells = pd.DataFrame(rows, columns=["dataset", "variant", "kl"]).assign(seed=0, dimensions=5)
    settings = {"readings": ["dva", "dva_feedback"], "deciding": [5], "wide": [5]}
    verdicts = claims_by_reading(settings | {"claims": [{"claim": n} for n in range(7)]}, cells, cells)["verdict"]
    assert verdicts["dva"].tolist() == ["fails", "inconclusive at this budget", "fails"]
    assert verdicts["dva_feedback"].tolist() == ["holds"] * 3
