"""format_1/ holds an estimator that release 0.1.0 fitted on `table(40, 0)` and pickled, and what it then gave."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

FOLDER = Path(__file__).with_name("format_1")


def table(rows, seed):
    rng = np.random.default_rng(seed)
    days = pd.Series(pd.Timestamp("2020-01-13") + pd.to_timedelta(rng.integers(900 * 24, size=rows), "h"))
    x = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, rows),
            "row": np.arange(rows),
            "town": rng.choice(["Bree", "bree", "Cork", "?"], rows),
            "zone": pd.Categorical(rng.integers(3, size=rows)),
            "garden": rng.random(rows) < 0.5,
            "price": [f"${value:,.2f}" for value in rng.uniform(5, 5000, rows)],
            "built": days,
            "seen": days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
            "sold": days.dt.strftime("%d/%m/%Y"),
            "listed": days.dt.strftime("%Y-%m-%d %H:%M"),
            "wait": days - days.min(),
            "month": days.dt.strftime("%Y-01"),
            "blank": np.nan,
        }
    )
    return x, x["area"] + 50 * (x["town"] == "Cork")


def test_a_pickled_estimator_encodes_and_predicts_as_it_did():
    regressor, expected = (
        pickle.loads((FOLDER / "regressor.pickle").read_bytes()),
        json.loads((FOLDER / "expected.json").read_text()),
    )
    new = table(6, 1)[0]
    for opened in (regressor, pickle.loads(pickle.dumps(regressor))):
        np.testing.assert_allclose(opened.encoder_.transform(new), expected["matrix"], rtol=1e-12)
        assert opened.predict(new) == pytest.approx(expected["predictions"], rel=0.1)
    assert regressor.encoder_.source_columns_.tolist() == list(range(13))
    assert "town" in str(regressor.schema_)
    assert clone(regressor).get_params()["column_types"] is None
