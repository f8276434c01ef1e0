import argparse
import shlex

import numpy as np
import pandas as pd
import pytest

from pfnbench.cli import report as command
from pfnbench.harness.store import write_scores
from pfnbench.report import document
from pfnbench.report.entries import with_entries

DEFAULTS = {
    **{"dataset": "t", "fold": 0, "kind": "regression", "budget_s": 0.0, "candidate_limit": 0, "level": 0.0},
    **{"repeat": 0, "fit_s": 1.0, "predict_s": 1.0, "rows": 100, "features": 2, "has_categorical": False},
    **{"has_missing": False, "format_version": 2, "setup_id": "hs", "method_id": "hm"},
}


def _scores(rows, columns="dataset fold method rmse level", **constants):
    """A text in place of a score is the cell's status."""
    frame = pd.DataFrame(rows, columns=columns.split()[: len(rows[0])])
    metric = next(name for name in ("rmse", "roc_auc", "kl") if name in frame)
    frame["status"] = frame[metric].map(lambda outcome: outcome if isinstance(outcome, str) else "ok")
    frame[metric] = pd.to_numeric(frame[metric], errors="coerce")
    defaults = DEFAULTS | ({"kind": "classification", "classes": 2} if metric == "roc_auc" else {})
    frame = frame.assign(**{name: value for name, value in defaults.items() if name not in frame} | constants)
    return frame.assign(perturbation=np.where(frame["level"] > 0, "outliers", "none"))


@pytest.fixture
def cells():
    return lambda *arguments, **constants: with_entries(_scores(*arguments, **constants))


@pytest.fixture
def stored(here):
    """Writes rows as the scores.csv of a folder."""
    return lambda folder, *arguments, **constants: write_scores(_scores(*arguments, **constants), here / folder)


@pytest.fixture
def report(here):
    """Runs `pfnbench report`, and gives a reader of its tables."""

    def run(arguments, logger="csv"):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        command.run(options := parser.parse_args([*shlex.split(arguments), "--logger", logger]))
        return lambda name: pd.read_csv((options.out or options.runs[0]) / "tables" / f"{name}.csv", index_col=0)

    return run


@pytest.fixture
def undrawn(monkeypatch):
    """Saving figures takes most of a small report's time."""
    monkeypatch.setattr(document.Picture, "render", lambda picture, form: b"")
