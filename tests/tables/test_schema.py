"""What columns are taken for. Each spelling is set against the values that it was written from."""

import datetime
import warnings

import numpy as np
import pandas as pd
import pytest

from pfnbench.tables.cells import TableWarning
from pfnbench.tables.encoding import TableEncoder
from pfnbench.tables.schema import Schema

RNG = np.random.default_rng(0)
STAMPS = pd.Series(pd.Timestamp("2019-01-13") + pd.to_timedelta(RNG.integers(900 * 86400, size=60), "s"))
AMOUNTS = RNG.uniform(-3000, 30000, 60).round(2)


def column(values, **options):
    return pd.DataFrame({"c": pd.Series(values, **options)})


def read(train, test=None, types=None, **options):
    schema = Schema.fit(column(train), types=types and {"c": types}, **options)
    return schema.read(column(train if test is None else test))["c"]


def type_of(values, name="c", y=None, **others):
    with warnings.catch_warnings(action="ignore"):
        return Schema.fit(pd.DataFrame({name: values} | others), y).columns[0].type


@pytest.mark.parametrize(
    ("form", "precision"),
    [
        *((form, "D") for form in ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%y-%m-%d", "%Y%m%d")),
        *((form, "D") for form in ("%d-%b-%y", "%d %B %Y", "%B %d, %Y", "%A, %d %b %Y", "%d%b%Y", "%Y年%m月%d日")),
        *((form, "M") for form in ("%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%YM%m", "%y-%b", "%Y %b")),
        *((form, "s") for form in ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%m/%d/%Y %I:%M:%S %p", "%c")),
        *((form, "s") for form in ("%d/%b/%Y:%H:%M:%S +0000", "%Y-%m-%d %H:%M:%S.000", "%a %b %d %H:%M:%S +0000 %Y")),
        *(
            (form, "min")
            for form in ("%d/%m/%y %H:%M", "%b %d, %Y at %I:%M%p", "%Y-%m-%d %H:%M CEST", "%H:%M %d.%m.%Y")
        ),
        *((form, "s") for form in ("%Y%m%dT%H%M%SZ", "%Y%m%d%H%M%S", "%Y-%m-%d_%H-%M-%S", "%d/%m/%Y %H.%M.%S")),
        *((form, "s") for form in ("%Y-%m-%d %X Europe/Paris", "%a %b %d %Y %X GMT+0100 (Central European Time)")),
        ("%m/%y", "M"),
        ("%Y-%m-%d %I %p", "h"),
        ("%G-W%V", "W"),
    ],
)
def test_dates(form, precision):
    expected = STAMPS.dt.to_period(precision).dt.start_time.tolist()
    written = STAMPS.dt.strftime(form)
    assert read(written).tolist() == expected
    assert [read(written, written[row : row + 1]).item() for row in range(3)] == expected[:3]


def test_quarters_periods_and_old_dates():
    quarters = STAMPS.dt.to_period("Q")
    for written in (quarters, quarters.astype(str), *(quarters.dt.strftime(form) for form in ("Q%q %Y", "%qQ%y"))):
        assert read(written).tolist() == quarters.dt.start_time.tolist()
    assert read(STAMPS.dt.strftime("%b %d")).dt.day.tolist() == STAMPS.dt.day.tolist()
    assert read([datetime.date(1492, 10, 12), datetime.date(1066, 10, 14)]).dt.year.tolist() == [1492, 1066]
    assert read(["25/03/55", "14/02/70", "01/01/99", "02/02/04"]).dt.year.tolist() == [1955, 1970, 1999, 2004]
    assert read(["1925-03-25", "1940-02-14"], ["25/03/30"]).dt.year.tolist() == [1930]


def test_zones_are_instants_on_the_training_tables_clock():
    assert read(["2024-01-01T10:00+09:00"], ["2024-01-01 01:00Z", "2023-12-31T19:30-05:30"]).dt.hour.tolist() == [
        10,
        10,
    ]
    tokyo = STAMPS.dt.tz_localize("Asia/Tokyo")
    assert (
        read(tokyo, tokyo.dt.tz_convert("UTC")).tolist() == read(tokyo, tokyo.astype(str)).tolist() == STAMPS.tolist()
    )


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y"])
def test_an_odd_date_is_missing_and_the_rest_stay(form):
    written, expected = STAMPS.dt.strftime(form), STAMPS.dt.normalize().tolist()
    never = datetime.date(9999, 12, 31).strftime(form)
    with warnings.catch_warnings(action="error"):
        assert read(["-", never, *written]).tolist() == [pd.NaT, pd.NaT, *expected]
    with pytest.warns(TableWarning, match="row 1: '2023-02-30' is not a date"):
        assert read([written[0], "2023-02-30", "soon", *written]).tolist()[1:] == [pd.NaT, pd.NaT, *expected]
    assert read(np.array(["2020-01-01", "9999-12-31"], "datetime64[s]")).isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (["13h27", "0:05", "23:59:00+01:00"], [48420, 300, 86340]),
        (["1:27 PM", "12:05 am", "9am"], [48420, 300, 32400]),
        (["36:10:00", "-0:00:01.5"], [130200, -1.5]),
        (["59:10", "1:02:03"], [3550, 3723]),
        (["1:27.5", "0:59.25"], [87.5, 59.25]),
        (["1h 30m", "45 mins", "2 hrs", "1 week"], [5400, 2700, 7200, 604800]),
        (["PT1H30M", "P1DT1S"], [5400, 86401]),
        (["0 days 04:00:00", "2 days 00:00:10"], [14400, 172810]),
        ([datetime.time(1, 2, 3), datetime.time(4)], [3723, 14400]),
        (pd.to_timedelta([1, 90], "min"), [60, 5400]),
    ],
)
def test_times_and_durations(written, seconds):
    assert read(written).tolist() == seconds


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "write",
    [
        *(form.format for form in ("US${:,.2f}", "{:.2f} kr", "Rs.{:.2f}", "{:.2f} km/h", "{:.2f}m²", "{:.2f} %")),
        *(form.format for form in ("{:+.6e}", "EUR {:,.2f}", "{:.2f}°C", "'{:.2f}", " £ {:,.2f} ", "{:.2f} sq ft")),
        european,
        lambda value: european(value).replace(".", "\u202f") + "\u00a0€",
        lambda value: f"{value:,.2f}".replace(",", "'").replace("-", "−"),
        lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
        lambda value: f"{-value:.2f}-" if value < 0 else f"{value:.2f}",
    ],
)
def test_numbers(write):
    np.testing.assert_allclose(read(list(map(write, AMOUNTS))), AMOUNTS)


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        ([" $-   ", "$1,200.50", "-"], [0, 1200.5, np.nan]),
        (["1.200,- kr", "35,50 kr"], [1200, 35.5]),
        (["74 bhp", "null bhp", " bhp", "88.5 bhp", "90 bhp"], [74, np.nan, np.nan, 88.5, 90]),
        (["1949.01", "1950.11"], [1949.01, 1950.11]),
        (["1 day", "3 days"], [1, 3]),
        (["１２", "TRUE", "#DIV/0!"], [12, 1, np.nan]),
        ([1.234, "2,5", None], [1.234, 2.5, np.nan]),
    ],
)
def test_odd_numbers(written, numbers):
    np.testing.assert_array_equal(read(written), numbers)


def test_the_decimal_mark_is_fixed_at_fit():
    assert read(["0,25", "1,125"], ["1,500"]).tolist() == [1.5]
    assert read(["0.25", "1.125"], ["1,500"]).tolist() == [1500]
    assert read(["0.25", "1.125"], ["2,5"]).tolist() == [2.5]
    assert read(["1,125", "1,500"], types="number:,").tolist() == [1.125, 1.5]
    assert read(["0.25"], ["1,500", "0,25"], decimal=",").tolist() == [1.5, 0.25]


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (["0.25"], ["1,500", "0,25"], "row 0: '1,500' has a decimal mark or a thousands mark"),
        (["1.5 kg", "2.5 kg", "300 g"], None, "row 2: '300 g' is not in the column's unit"),
        (["1.5k", "2.5k", "950"], None, "'950' is not in the column's unit"),
        (["$5", "$6", "€7"], None, "'€7' is not in the column's unit"),
        (["1.5 kg", "2.5 kg"], ["3 lb"], "'3 lb' is not in the column's unit"),
        (["12%", "50%"], [0.12, 0.5], "share or a percentage"),
        ([0.12, 0.5], ["12%"], "'12%' is not in the column's unit"),
        ([f"{row}.5{'*' * (row % 4 == 3)}" for row in range(40)], None, r"'3\.5\*' is not a number"),
        (["1.5", "2.5", "about 3"], None, "'about 3' is not a number"),
        ([1.5, 2.5], STAMPS, "is not a number"),
        (STAMPS, [45385], "'45385' is a number, but the column holds dates"),
        (["01/02/2024", "03/04/2024"], None, "day-first or month-first"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], None, "'02/15/2024' is month-first, but the column is day-first"),
        (["13/02/2024"], ["01/02/2024", "01/25/2024"], "'01/25/2024' is month-first"),
        (STAMPS, ["01/02/2024"], "day-first or month-first"),
        (["13:27", "14:00"], ["noon"], "'noon' is not a time"),
    ],
)
def test_what_is_unclear_is_named(train, test, message):
    with pytest.raises(ValueError, match=message):
        read(train, test)


@pytest.mark.parametrize(
    "values",
    [
        ["01234", "10115", "99501"],
        ["2WD", "4WD"],
        ["1", "2", "3+"],
        ["1", "2", "4 or more"],
        ["1st", "2nd", "3rd"],
        ["10-14", "15-19", "20-24"],
        ["1.2.3", "1.2.4", "2.0.1"],
        ["may", "june", "march"],
        ["1990-91", "1991-92", "2000-01"],
        ["2D", "3D", "4X"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABCD"],
    ],
)
def test_codes_stay_categories(values):
    assert type_of(values * 6) == "category"


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        (["Yes", "yes", "YES ", "Yes", "No", "no."], ["yes", "NO", True, 0], ["Yes", "No", "Yes", "No"]),
        (["Ås", "A\u030as", "Ｂree", "Bree", "Bree"], ["ÅS", "bree"], ["Ås", "Bree"]),
        (["AA", "Aa", "aa"] * 2, ["Aa", "aa"], ["Aa", "aa"]),
        (["03", "04", "10"] * 2, [3, 4.0, "10"], ["03", "04", "10"]),
        (["01", "001"] * 2, ["001", "01"], ["001", "01"]),
        (pd.Categorical([3.0, 4.0] * 2), ["3", "4.0"], ["3", "4"]),
        (pd.Categorical([True, False] * 2), [1, "FALSE"], ["True", "False"]),
        (["NA", "EU"] * 2, ["NA"], ["NA"]),
    ],
)
def test_levels_are_matched_by_value(train, test, expected):
    assert read(train, test).tolist() == expected


def test_a_column_of_unknown_levels_is_never_silent():
    with pytest.warns(TableWarning, match="'Oslo' is not among.*2 of 3"):
        assert read(["Bree", "Cork"] * 2, ["Oslo", "Rome", "Cork"]).isna().tolist() == [True, True, False]


@pytest.mark.parametrize(
    "write",
    [
        lambda row: f"{row % 28 + 1}. {['Januar', 'März', 'Juni'][row % 3]} {2000 + row % 7}",
        lambda row: f"{row % 30} years {row % 3} months",
        lambda row: f"{row % 20}/32",
        lambda row: f"{row // 12 + 1}-{row % 12 + 1:02d}",
        lambda row: f"~{row // 2 * (row % 3)}.5",
    ],
)
def test_a_form_that_is_not_understood_is_never_silent(write):
    with pytest.warns(TableWarning, match="Column 'c'"):
        read(list(map(write, range(120))))


def test_the_user_overrules_any_column():
    sizes = TableEncoder({"c": "ordered:S,M,L"}).fit(column(["L", "S"]))
    assert (sizes.transform(column(["S", "M", "L"])).ravel().tolist(), sizes.categorical_.tolist()) == (
        [0, 1, 2],
        [False],
    )
    assert read([3, 4, 3], types="category").cat.categories.tolist() == ["3", "4"]
    assert read(["01", "02"], types="number").tolist() == [1, 2]
    assert read(["01/02/2024"], types="date:month-first").dt.month.tolist() == [1]
    assert read(["01022024"], types="date:%d%m%Y").dt.month.tolist() == [2]
    assert read([1.5, 2], types="ignore").isna().all()
    for types, message in (("numbr", "Types are like"), (["S"], "'L' is not one of S"), ("date:uk", "day-first")):
        with pytest.raises(ValueError, match=message):
            read(["L", "S"], types=types)
    with pytest.raises(ValueError, match=r"no column 'cc'\. It has 'c'"):
        TableEncoder({"cc": "number"}).fit(column([1]))


ROWS = np.arange(100)
NOISE = RNG.normal(size=100)


@pytest.mark.parametrize(
    ("name", "values", "y", "left_out"),
    [
        ("PassengerId", RNG.permutation(5000)[:100], NOISE, True),
        ("Unnamed: 0", ROWS, ROWS + NOISE, True),
        ("n", ROWS + 1.0, np.sort(NOISE), True),
        (3, 1099 - ROWS, ROWS // 34, True),
        ("patient", np.delete(np.arange(110), np.s_[::11]), NOISE, True),
        ("n", ROWS, np.repeat(NOISE[:50], 2), True),
        ("x", ROWS, 0.1 * ROWS + NOISE, False),
        ("x", ROWS, 3.0 * ROWS**2, False),
        ("x", ROWS, np.sin(ROWS / 2), False),
        ("time_index", ROWS, np.sort(NOISE), False),
        (0, ROWS + 1920, np.sort(NOISE), False),
        ("rank", RNG.permutation(100), NOISE, False),
        ("store_id", ROWS // 2, NOISE, False),
    ],
)
def test_row_numbers_are_told_from_time_indices(name, values, y, left_out):
    assert (type_of(values, name, y, other=RNG.normal(size=100)) == "left out") == left_out


def test_a_lone_feature_is_kept_and_a_left_out_one_can_be():
    assert type_of(ROWS, 0, ROWS // 50) == "number"
    with pytest.warns(TableWarning, match="'id' only counts the rows.*'number'.*column_types"):
        assert np.isnan(TableEncoder().fit_transform(pd.DataFrame({"id": ROWS}))).all()
    assert TableEncoder({"id": "number"}).fit_transform(pd.DataFrame({"id": ROWS})).ravel().tolist() == list(ROWS)


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda row: f"Customer {row}", "left out"),
        (lambda row: f"{row:05d}", "left out"),
        (lambda row: "-".join(RNG.bytes(2).hex() for _ in range(5)), "left out"),
        (lambda row: f"{['urgent', 'routine'][row % 2]} order {row}", "text"),
        (lambda row: "".join(RNG.choice(list("天气很好我们去公园散步"), 8)), "text"),
        (lambda row: ["New York", "San Jose"][row % 2], "category"),
    ],
)
def test_ids_are_told_from_words(write, expected):
    assert type_of(list(map(write, ROWS))) == expected
