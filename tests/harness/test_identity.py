"""Scores that other code, libraries or search spaces made are never taken for today's."""

import importlib
import json
import shutil
import sys

import pytest
from support import ROOT, TINY_RUN, refusal, run, settings_of

from pfnbench import fingerprint
from pfnbench.baselines.boosters import CatBoost, XGBoost
from pfnbench.harness.evaluate import Evaluation, score
from pfnbench.harness.methods import TrainedModel
from pfnbench.harness.store import read_scores

PLUGIN = '''
from sklearn.linear_model import Ridge

from pfnbench.baselines import Method
from pfnbench.models import ATTENTION_RULES, DecoupledValueAttention

from identity_helper import strength

GRID = [1, 10]
GRID.append(100)


class Mine(Method):
    """A ridge."""

    def build(self, task, seed, threads):
        return Ridge(strength())

    def space(self, kind):
        return {"alpha": GRID}


@ATTENTION_RULES.register("doubled")
class Doubled(DecoupledValueAttention):
    def attend(self, queries, keys, values):
        return super().attend(2 * queries, keys, values)
'''
HELPER = "def strength():\n    return 0.5\n"


@pytest.fixture
def write_plugin(here, monkeypatch):
    monkeypatch.syspath_prepend(here)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(old="", new=""):
        assert old in PLUGIN + HELPER
        for name, source in (("identity_helper", HELPER), ("identity_plugin", PLUGIN)):
            (here / f"{name}.py").write_text(source.replace(old, new))
            sys.modules.pop(name, None)
        return importlib.import_module("identity_plugin")

    return write


def scored(settings):
    return score(Evaluation.plan(settings_of(f"evaluate suite.only=[diabetes] folds=1 workers=1 {settings}")))


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("Ridge(strength())", "Ridge(2 * strength())", {"code"}),
        ("0.5", "0.6", {"code"}),
        ("append(100)", "append(1000)", {"code", "search space"}),
        ('"""A ridge."""', "# Another comment.", set()),
        ("seed, threads", "seed: int, threads: int", set()),
        ("2 * queries", "3 * queries", set()),
    ],
)
def test_an_identity_follows_the_code_that_runs_and_nothing_else(write_plugin, old, new, changed):
    before = write_plugin().Mine().identity()
    after = write_plugin(old, new).Mine().identity()
    assert {part for part in before if before[part] != after[part]} == changed


def test_an_identity_holds_its_own_libraries_versions():
    assert CatBoost().identity()["libraries"].keys() == {"catboost", "sklearn"}
    assert XGBoost().identity()["libraries"]["xgboost"] == importlib.import_module("xgboost").__version__
    assert "torch" in TrainedModel.load("kernel", "cpu").identity()["libraries"]


def test_a_trained_model_is_another_method_once_its_rule_is_edited(write_plugin):
    write_plugin()
    command = f"train {TINY_RUN} model.attention=doubled trainer.max_steps=0 out=a"
    run(command)
    before = TrainedModel.load("a", "cpu").identity()
    write_plugin("2 * queries", "3 * queries")
    assert TrainedModel.load("a", "cpu").identity()["code"] != before["code"]
    assert "your own parts has changed" in refusal(command)


def test_after_an_upgrade_scores_are_refused_or_replaced_on_request(here, monkeypatch):
    before = scored("methods=[linear] out=a")
    monkeypatch.setattr(fingerprint, "library_version", lambda package: "99")
    with pytest.raises(ValueError, match=r"'linear' exist from other libraries\.sklearn"):
        scored("methods=[linear] out=a")
    after = scored("methods=[linear] rescore=[linear] out=a")
    assert len(read_scores([here / "a"])) == 1
    assert after["method_id"].item() != before["method_id"].item()
    assert scored("methods=[linear] rescore=[linear] out=a")["fit_s"].equals(after["fit_s"])


@pytest.mark.parametrize("where", ["out=old", "reuse=old out=new"])
def test_an_old_releases_scores_stand_beside_new_ones_only_as_archived(here, where):
    shutil.copytree(ROOT / "tests/fixtures/format_1/scores", "old")
    stored = read_scores([here / "old"]).set_index("method").loc["linear"]
    with pytest.raises(ValueError, match="'linear' exist from another release"):
        scored("methods=[linear] out=old")
    for _ in range(2):
        cells = scored(f"methods=[linear,least_squares] archived=[linear] folds=2 {where}").set_index("method")
    assert cells.loc["linear", ["rmse", "fit_s", "method_id"]].equals(stored[["rmse", "fit_s", "method_id"]])
    assert "e99bfbbd3492" in cells.loc["linear", "archived"]
    assert cells.loc["least_squares", "archived"].isna().tolist() == [True, True]
    notes = json.loads((here / where.rpartition("=")[2] / "evaluations.json").read_text())[-1]["notes"]
    assert ["archived" in notes[0], "lacks 1 cells" in notes[1]] == [True, True]
    with pytest.raises(ValueError, match="no scores of linear for these data"):
        scored("methods=[linear] archived=[linear] reuse=old seed=1 out=other")
