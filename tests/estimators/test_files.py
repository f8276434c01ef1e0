import numpy as np
import pandas as pd
import pytest
from support import houses, refusal, run

from pfnbench import PFNRegressor

pytestmark = pytest.mark.usefixtures("here")


def test_regression_matches_the_estimator_and_reports_dropped_rows(capsys):
    (x, y), (new, _) = houses(), houses(9, seed=1)
    x.assign(**{"price (€)": y.mask(y.index < 2)}).to_csv("träin [1].csv", sep=";", decimal=",", index=False)
    new.iloc[:, ::-1].assign(unused="x").to_parquet("test.parquet")
    run("predict 'träin [1].csv' test.parquet --target 'price (€)' --out p.csv")
    written = pd.read_csv("p.csv")
    assert list(written) == ["prediction", "quantile_0.05", "quantile_0.5", "quantile_0.95"]
    np.testing.assert_allclose(written["prediction"], PFNRegressor().fit(x[2:], y[2:]).predict(new))
    messages = capsys.readouterr().err
    assert "left out 2 rows" in messages
    assert "as regression" in messages


def test_labels_stay_text_and_the_kind_can_be_changed():
    x, y = houses()
    x.assign(label=np.where(y > 250, "=1+1", "../x")).to_csv("a.csv", index=False)
    run("predict a.csv a.csv --target label")
    written = pd.read_csv("predictions.csv")
    assert list(written) == ["prediction", "probability_../x", "probability_=1+1"]
    assert (written["prediction"] == np.where(y > 250, "'=1+1", "../x")).mean() > 0.95
    run("predict a.csv a.csv --target rooms --kind regression")
    assert "quantile_0.5" in pd.read_csv("predictions.csv")


def test_every_test_row_gets_a_prediction(here):
    houses()[0].assign(price=houses()[1]).to_csv("a.csv", index=False)
    (here / "b.csv").write_text("area,rooms,town\n50,1,Cork\nNA,NA,NA\n\n150,2,Bree\n,,\n\n")
    run("predict a.csv b.csv --target price")
    assert len(pd.read_csv("predictions.csv")) == 3


@pytest.mark.parametrize("place", [0, 1])
def test_a_test_row_of_empty_cells_never_shifts_the_predictions(place):
    houses()[0].assign(price=houses()[1]).to_csv("a.csv", index=False)
    houses(3)[0].drop(place).reindex(range(3)).to_csv("b.csv", index=False)
    assert f"line {place + 2} has only empty cells" in refusal("predict a.csv b.csv --target price")


def test_mistakes_lose_nothing(here):
    houses()[0].to_csv("a.csv", index=False)
    houses()[0][["area"]].to_csv("b.csv", index=False)
    before = (here / "a.csv").read_text()
    assert "one of the input files" in refusal("predict a.csv b.csv --target area --out a.csv")
    assert "no column 'are'. It has 'area'" in refusal("predict a.csv a.csv --target are")
    assert "lacks these columns" in refusal("predict a.csv b.csv --target rooms")
    (here / "long.csv").write_text("a,b\n" + "1,2\n" * 200_000)
    assert "limit of 20,000" in refusal("predict long.csv b.csv --target b")
    assert "No such file" in refusal("predict a.csv c.csv --target rooms")
    assert (here / "a.csv").read_text() == before
