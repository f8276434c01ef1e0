"""Matrices from dates, text and frames, and from the same table saved in every way."""

import arff
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from pfnbench import PFNRegressor
from pfnbench.baselines.preprocessing import NativeCategories
from pfnbench.tables.encoding import TableEncoder
from pfnbench.tables.layout import Request
from pfnbench.tables.reading import read_cells
from pfnbench.tables.schema import Schema

pytestmark = pytest.mark.filterwarnings("error::pfnbench.tables.cells.TableWarning")
WORDS = "please send the parcel to our office after lunch with an invoice and call before noon thanks again".split()  # noqa: SIM905


def orders(rows, seed):
    """The target lies in a weekday and in a word that is no commoner than the others."""
    rng = np.random.default_rng(seed)
    when = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(700 * 24, size=rows), "h")
    notes = [" ".join(rng.choice(WORDS, 6)) for _ in range(rows)]
    x = pd.DataFrame({"size": rng.normal(size=rows), "when": when.strftime("%d/%m/%Y %H:%M"), "note": notes})
    return x, 2 * x["size"] + 3 * (when.dayofweek > 4) + 4 * x["note"].str.contains("invoice") + rng.normal(
        0, 0.15, rows
    )


def test_a_weekday_and_a_keyword_are_found_in_the_raw_table():
    (x, y), (new_x, new_y) = orders(250, 0), orders(200, 1)
    regressor = PFNRegressor().fit(x, y)
    assert regressor.score(new_x, new_y) > 0.95
    assert regressor.schema_.to_frame()["type"].to_dict() == {"size": "number", "when": "date", "note": "text"}
    sources = regressor.encoder_.source_columns_
    assert sources.tolist()[:6] == [0, 1, 1, 1, 1, 2]
    baseline = NativeCategories().fit(x, y).transform(new_x)
    np.testing.assert_allclose(
        baseline.corrwith(pd.DataFrame(regressor.encoder_.transform(new_x), columns=baseline.columns)), 1
    )


def test_text_gives_no_keyword_for_noise_and_the_same_row_in_any_batch():
    x, y = orders(200, 0)
    encoder = TableEncoder().fit(x, np.random.default_rng(1).normal(size=200))
    assert not any("holds" in name for name in encoder.get_feature_names_out())
    encoder.fit(x, (y > y.median()).astype(int))
    assert any("holds" in name for name in encoder.get_feature_names_out())
    np.testing.assert_allclose(encoder.transform(x[7:8]), encoder.transform(x)[7:8])
    assert np.isnan(encoder.transform(x[:1].assign(note=None))[0, encoder.source_columns_ == 2]).all()


@pytest.mark.parametrize(
    ("step", "periods", "names"),
    [
        ("YS", 20, ["trend"]),
        ("MS", 40, ["trend", "time of year"]),
        ("ME", 40, ["trend", "time of year"]),
        ("W", 30, ["trend"]),
        ("D", 30, ["trend", "weekday"]),
        ("h", 20, ["trend"]),
        ("31h", 400, ["trend", "hour", "weekday", "time of year"]),
    ],
)
def test_dates_give_the_cycles_in_which_they_vary(step, periods, names):
    dates = pd.date_range("2020-01-01", periods=periods, freq=step)
    encoder = TableEncoder()
    matrix = pd.DataFrame(encoder.fit_transform(pd.DataFrame({"d": dates})), columns=names)
    assert encoder.get_feature_names_out().tolist() == [f"d: {name}" for name in names]
    truth = {"hour": dates.hour, "weekday": dates.dayofweek, "time of year": dates.month - 1 + (dates.day - 1) / 31}
    for name in names[1:]:
        np.testing.assert_allclose(matrix[name], truth[name])


def test_dates_give_only_their_trend_to_a_narrow_model():
    with pytest.warns(UserWarning, match="takes 3 columns"):
        assert TableEncoder(max_columns=3).fit_transform(*orders(50, 0)).shape == (50, 3)


def typed_table(rng, rows=40):
    table = pd.DataFrame(
        {
            "amount": (rng.normal(size=rows) * 10.0 ** rng.integers(1, 6)).round(2),
            "count": rng.integers(-3, 2000, rows).astype(float),
            "town": rng.choice(["Ås", "New Cork", "a;b,c", 'the "Bree"'], rows).astype(object),
            "zip": rng.choice(["01234", "04711", "90210"], rows).astype(object),
            "sold": pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(9000, size=rows), "D"),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**6, size=rows), "min"),
        }
    )
    return table.mask(rng.random(table.shape) < 0.1).assign(garden=rng.random(rows) < 0.5)


def spelt(table, rng):
    """As text, in one locale."""
    marks = str.maketrans(",.", rng.choice([",.", ".,", " ,"]))
    amount, day = (
        rng.choice(["{:.2f}", "${:,.2f}", "{:,.2f} kr"]),
        str(rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y"])),
    )
    return table.assign(
        amount=table["amount"].map(lambda value: amount.format(value).translate(marks), na_action="ignore"),
        count=table["count"].map(rng.choice(["{:.0f}", "{:.0f} pcs"]).format, na_action="ignore"),
        sold=table["sold"].dt.strftime(day),
        seen=table["seen"].dt.strftime(day + rng.choice([" %H:%M", " %I:%M %p", " %H:%M:%S UTC"])),
        garden=table["garden"].map(rng.choice([str, lambda truth: str(truth).upper(), int])),
    )


def save(table, suffix, folder, rng):
    path, encoding = folder / f"table{suffix}", "utf-8"
    if suffix == ".parquet":
        table.to_parquet(path)
    elif suffix == ".xlsx":
        table.to_excel(path, index=rng.random() < 0.5, startrow=int(rng.integers(3)))
    elif suffix == ".arff":
        text = spelt(table, rng).map(str, na_action="ignore").astype(object)
        rows = text.where(text.notna(), None).to_numpy().tolist()
        path.write_text(
            arff.dumps({"relation": "t", "attributes": [(name, "STRING") for name in text], "data": rows}), encoding
        )
    else:
        encoding = rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16-le"])
        layout = {"sep": rng.choice(list(",;\t|")), "na_rep": rng.choice(["", "NA", "?"]), "index": rng.random() < 0.5}
        spelt(table, rng).to_csv(path, encoding=encoding, lineterminator=rng.choice(["\n", "\r\n"]), **layout)
    return read_cells(path, Request(list(table), encoding=encoding.removesuffix("-sig")))


@pytest.mark.parametrize("seed", range(12))
def test_a_table_gives_one_matrix_in_every_format_and_spelling(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = typed_table(rng)
    expected = TableEncoder().fit_transform(table)
    for suffix in (".csv", rng.choice([".csv.gz", ".tsv.bz2", ".csv.xz", ".csv.zip"]), ".parquet", ".xlsx", ".arff"):
        source = save(table, suffix, tmp_path, rng)
        schema = Schema.fit(source.cells, usual_decimal=source.usual_decimal)
        encoder = TableEncoder().fit(schema.read(source.cells))
        np.testing.assert_allclose(encoder.transform(schema.read(source.cells)), expected, err_msg=suffix)
        np.testing.assert_allclose(encoder.transform(schema.read(table)), expected, err_msg=suffix)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
        pa.table,
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_frames_of_other_libraries_keep_their_types(convert):
    rng = np.random.default_rng(0)
    table = typed_table(rng).assign(shop=pd.Categorical(rng.integers(4, size=40).astype(str)))
    table["wait"] = table["seen"] - table["sold"]
    plain, other = TableEncoder().fit(table), TableEncoder().fit(convert(table))
    assert other.schema_.to_frame().equals(plain.schema_.to_frame())
    for encoder in (plain, other):
        np.testing.assert_allclose(encoder.transform(convert(table)), plain.transform(table))


def test_ordered_levels_of_every_library_keep_their_order():
    sizes, levels = ["L", "S", "L", "M"], ["S", "M", "L"]
    frame = pd.DataFrame({"size": pd.Categorical(sizes, levels, ordered=True)})
    for table in (frame, pa.table(frame), pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(levels))})):
        encoder = TableEncoder().fit(table)
        assert (encoder.transform(table).ravel().tolist(), encoder.categorical_.any()) == ([2, 0, 2, 1], False)


def test_arrays_of_every_layout_give_the_same_predictions():
    x = np.random.default_rng(0).normal(size=(30, 3)).clip(0)
    expected = PFNRegressor().fit(x, x.sum(1)).predict(x)
    for table in (sparse.csr_array(x), sparse.coo_matrix(x), x[::-1].copy()[::-1], x.tolist(), pl.DataFrame(x)):
        np.testing.assert_allclose(PFNRegressor().fit(table, x.sum(1)[::-1].copy()[::-1]).predict(table), expected)


@pytest.mark.parametrize("names", [[10, 20], pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")]), ["a", "b"]])
def test_columns_in_another_order_are_an_error_whatever_their_names(names):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=names)
    regressor = PFNRegressor().fit(x, x.iloc[:, 0])
    with pytest.raises(ValueError, match="same order"):
        regressor.predict(x.iloc[:, ::-1])
