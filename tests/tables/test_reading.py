import numpy as np
import pandas as pd
import pytest

from pfnbench.tables.reading import read_table
from pfnbench.tables.targets import read_labelled
from pfnbench.tables.writing import restore_text, write_csv

CLEAN = "size,town,sold\n1.5,Ås,2024-01-31\n,Bree,2024-02-01\n1234.25,,2024-03-05\n"
SAVED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1234.25", '"1.234,25"'),
    "thousands": CLEAN.replace("1234.25", '"$1,234.25"'),
    "spaced thousands": CLEAN.replace("1234", "1\u00a0234"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,\n",
    "empty margin": CLEAN.replace("\n", ",\n"),
    "saved index": "".join(f"{label},{line}\n" for label, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)),
    "spaces": CLEAN.replace(",", " , "),
    "day first": CLEAN.replace("2024-01-31", "31.01.2024")
    .replace("2024-02-01", "01.02.2024")
    .replace("2024-03-05", "05.03.2024"),
    **{
        marker: CLEAN.replace("\n,", f"\n{marker},").replace(",,", f",{marker},")
        for marker in ("NA", "?", "n/a", "#N/A")
    },
}


def read(tmp_path, text, **options):
    (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / "table.csv", **options).reset_index(drop=True)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name):
    expected = pd.DataFrame(
        {
            "size": [1.5, np.nan, 1234.25],
            "town": pd.Categorical(["Ås", "Bree", None]),
            "sold": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-05"], utc=True),
        }
    )
    pd.testing.assert_frame_equal(read(tmp_path, SAVED[name]), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1,234;1\n5,678;2\n", "line 2: '1,234' has a decimal mark or a thousands mark"),
        ("a,b\n01/02/2024,1\n03/04/2024,2\n", "line 2.*day-first or month-first"),
        ("a,b\n1.5,1\n2.5,1\noops,2\n3.5,3\n", "Column 'a', line 4: 'oops' is not a number"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 fields"),
        ('a,b\n1,"2\n3,4\n5,6\n', "quotation mark"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3 repeats the header"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("cp1252"), "UTF-8"),
    ],
)
def test_an_unclear_file_gets_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_options_settle_what_is_unclear(tmp_path):
    assert read(tmp_path, "a;b\n1,234;1\n", decimal=",")["a"][0] == 1.234
    assert read(tmp_path, "a,b\n1.5,1\n2.5,1\noops,2\n", categorical=["a"])["a"].tolist() == ["1.5", "2.5", "oops"]


def test_the_training_table_fixes_the_test_tables_types(tmp_path):
    train = read(tmp_path, "code,day\n01,31/01/2024\nA,01/02/2024\nB,01/02/2024\n")
    test = read(tmp_path, "day,code\n03/04/2024,01\n", like=train)
    assert (test["code"][0], test["day"][0].month) == ("01", 4)
    with pytest.raises(ValueError, match="line 3: '45385' is a number, but the column holds dates"):
        read(tmp_path, "day,code\n,A\n45385,01\n", like=train)


@pytest.mark.parametrize(
    ("values", "kind", "kept"),
    [
        ("a b a b", "classification", ["a", "b", "a", "b"]),
        ("+ - +", "classification", ["+", "-", "+"]),
        ("01 02 01 ?", "classification", ["01", "02", "01"]),
        ("TRUE FALSE TRUE", "classification", ["TRUE", "FALSE", "TRUE"]),
        ("1.5 2 inf 7 NA", "regression", [1.5, 2, 7]),
    ],
)
def test_targets(tmp_path, values, kind, kept):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"1,{value}\n" for value in values.split()))
    table = read_labelled(tmp_path / "t.csv", "y")
    assert (table.kind, table.y.tolist(), len(table.x)) == (kind, kept, len(kept))


def test_formulas_are_written_as_text_and_come_back(tmp_path):
    names = ["=1+1", "@a", "-2", "'=x", "plain"]
    write_csv(pd.DataFrame({"=name": names}), tmp_path / "t.csv")
    header, *lines = (tmp_path / "t.csv").read_text().split()
    assert [header, *lines] == ["'=name", "'=1+1", "'@a", "-2", "''=x", "plain"]
    assert [restore_text(line) for line in lines] == names
