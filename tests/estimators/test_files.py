import os

import numpy as np
import pandas as pd
import pytest
from support import houses, refusal, run

from pfnbench import PFNRegressor
from pfnbench.tables.layout import Request
from pfnbench.tables.reading import read_cells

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
    (here / "b.csv").write_text("area,rooms,town\n50,1,Cork\nNA,NA,NA\n\n150,2,Bree\n\n")
    run("predict a.csv b.csv --target price")
    assert len(pd.read_csv("predictions.csv")) == 3


@pytest.mark.parametrize("place", [0, 1, 2])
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
    (here / "long.csv").write_text("a,b\n" + "1,2\n" * 1_000_001)
    assert "limit of 1,000,000" in refusal("predict long.csv b.csv --target b")
    assert "No such file" in refusal("predict a.csv c.csv --target rooms")
    assert (here / "a.csv").read_text() == before
    assert "no column 'twn'. It has 'town'" in refusal("predict a.csv a.csv --target area --categorical twn")
    (here / "units.csv").write_text("area,rooms,town\n-,-,\n50,1,Cork\n")
    assert "line 2 has only dashes" in refusal("predict a.csv units.csv --target rooms")
    assert "no column 'Cork'" in refusal("predict a.csv a.csv --target Cork")
    assert "no column 'id'" in refusal("predict a.csv a.csv --target area --copy id")
    assert "write .csv" in refusal("predict a.csv a.csv --target area --out p.json")
    assert "no encoding 'ansii'" in refusal("predict a.csv a.csv --target area --encoding ansii")
    (here / "wide.csv").write_text(",".join(f"c{place}" for place in range(9000)) + '\n"never read')
    assert "limit of 2,000" in refusal("predict wide.csv b.csv --target c0")


def test_both_files_are_read_under_one_schema_which_is_shown(here, capsys):
    (x, y), (new, _) = houses(40), houses(4, seed=1)
    x.assign(rooms=x["rooms"].astype(str).str.zfill(2), id=range(40), price=y).set_index("town").to_parquet("a.parquet")
    new.assign(ID=["007", "NA", "=1", ""]).rename(columns=str.upper).to_csv(
        "b.csv.gz", sep=";", decimal=",", encoding="cp1252"
    )
    run("predict a.parquet b.csv.gz --target price --copy id --encoding cp1252")
    written = pd.read_csv("predictions.csv", keep_default_na=False)
    assert written["id"].tolist() == ["007", "NA", "'=1", ""]
    expected = PFNRegressor(column_types={"rooms": "category"}).fit(x[["town", "area", "rooms"]], y)
    np.testing.assert_allclose(written["prediction"], expected.predict(new[["town", "area", "rooms"]]))
    shown = [line.split(maxsplit=1) for line in capsys.readouterr().err.splitlines()]
    assert ["rooms", "category  5 levels"] in shown
    assert ["id", "left out  only counts the rows"] in shown


def test_a_file_whose_columns_are_all_left_out_gives_the_mean():
    y = houses(40)[1]
    pd.DataFrame({"id": range(40), "code": [f"c{row}" for row in range(40)], "y": y}).to_csv("a.csv", index=False)
    run("predict a.csv a.csv --target y")
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["prediction"], y.mean(), rtol=0.05)


@pytest.mark.parametrize("out", ["p.xlsx", "p.csv.gz", "p.tsv.zip", "p.parquet", "p.arff"])
def test_the_output_has_its_suffixs_format_and_goes_through_a_link(here, out):
    x, y = houses(20)
    x.assign(label=np.where(y > 250, "=1+1", "b")).to_csv("a.csv", index=False)
    (here / out).symlink_to("real")
    run(f"predict a.csv a.csv --target label --out {out}")
    written = read_cells(here / out, Request()).cells
    assert (here / out).is_symlink()
    assert not (here / "real").read_bytes().startswith(b"prediction")
    assert set(written["prediction"]) == {"'=1+1" if "sv" in out else "=1+1", "b"}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_the_output_goes_through_a_pipe():
    houses(20)[0].to_csv("a.csv", index=False)
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        run("predict a.csv a.csv --target area --out pipe")
        assert len(pipe.readlines()) == 21
