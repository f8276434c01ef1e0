import gzip

import numpy as np
import pandas as pd
import pytest

from pfnbench.tables.layout import Request, TooLargeError
from pfnbench.tables.reading import read_cells, read_table
from pfnbench.tables.targets import Reading, label
from pfnbench.tables.writing import restore_text, write_csv, write_table

pytestmark = pytest.mark.filterwarnings("ignore::pfnbench.tables.cells.TableWarning")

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
            "sold": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-05"]).as_unit("us"),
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
        ('a,b\nx,1\n",2\ny,3\n",4\n', "line 3 has a quotation mark that joins it to line 5"),
        ('a,b\n1,x\n2,"\n3,"\n', "line 3 has a quotation mark"),
        (CLEAN.encode("utf-16"), "not UTF-8.*--encoding"),
        (CLEAN.replace("Å", "A").encode("utf-16-le"), "not UTF-8.*--encoding"),
        (CLEAN.encode("cp1252"), "not UTF-8.*--encoding"),
    ],
)
def test_an_unclear_file_gets_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_options_settle_what_is_unclear(tmp_path):
    assert read(tmp_path, "a;b\n1,234;1\n", decimal=",")["a"][0] == 1.234
    assert read(tmp_path, "a,b\n1.5,1\noops,2\n", types={"a": "category"})["a"].tolist() == ["1.5", "oops"]
    assert read(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252")["town"][0] == "Ås"


def test_cells_that_only_look_like_faults_are_kept(tmp_path):
    assert read(tmp_path, 'a,b\n1,"12 High St\nLondon, UK"\n2,x\n')["b"][0] == "12 High St\nLondon, UK"
    assert read(tmp_path, "a\n1,5\n2,25\n")["a"].tolist() == [1.5, 2.25]
    np.testing.assert_array_equal(read(tmp_path, 'a\n1\n\n""\n5\n')["a"], [1, np.nan, np.nan, 5])
    assert read(tmp_path, 'a,b\n"NA",1\nNA,2\n"EU",3\n')["a"].isna().tolist() == [False, True, False]


def test_the_sheet_and_the_header_are_those_with_the_expected_names(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.XLSX", engine="openpyxl") as book:
        pd.DataFrame([["Notes", "by me"], ["a", "b"]]).to_excel(book, sheet_name="notes")
        rows = [["group", "group"], ["Size ", "PRICE"], [1.234, 2], ["n/a", 3]]
        pd.DataFrame(rows).to_excel(book, sheet_name="data", header=False, index=False, startrow=1, startcol=1)
    cells = read_cells(tmp_path / "t.XLSX", Request(["size", "price"])).cells
    assert cells.to_dict("index") == {4: {"size": 1.234, "price": 2}, 5: {"size": "n/a", "price": 3}}


def test_arff_keeps_its_types(tmp_path):
    header = "@relation t\n@attribute 'the day' date \"yyyy-MM-dd\"\n@attribute zone {1,2,NA}\n@attribute size real\n"
    (tmp_path / "t.arff.gz").write_bytes(gzip.compress(f"{header}@data\n2024-01-31,NA,?\n2024-02-01,2,1.5\n".encode()))
    table = read_table(tmp_path / "t.arff.gz")
    assert (table["the day"].dt.month.tolist(), table["zone"].tolist()) == ([1, 2], ["NA", "2"])


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.zip", "t.csv.xz", "t.parquet", "t.xlsx", "t.arff"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text(CLEAN, "utf-8")
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / name)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx", "t.arff"])
@pytest.mark.parametrize("limit", [{"max_rows": 20}, {"max_columns": 2}, {"max_cells": 50}])
def test_a_file_past_a_limit_is_refused(tmp_path, name, limit):
    write_table(pd.DataFrame(np.ones((80, 3)), columns=list("abc")), tmp_path / name)
    with pytest.raises(TooLargeError):
        read_cells(tmp_path / name, Request(**limit))


def labelled(tmp_path, values, kind=None, **types):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"1,{value}\n" for value in values.split()))
    return label(read_cells(tmp_path / "t.csv", Reading(types).request("y")), ["y"], kind, Reading(types))


@pytest.mark.parametrize(
    ("values", "kind", "kept"),
    [
        ("a b a b", "classification", ["a", "b", "a", "b"]),
        ("+ - +", "classification", ["+", "-", "+"]),
        ("01 02 01 ?", "classification", ["01", "02", "01"]),
        ("TRUE FALSE True TRUE", "classification", ["TRUE", "FALSE", "TRUE", "TRUE"]),
        ("1.0 0 1 0.0", "classification", ["1", "0", "1", "0"]),
        ("Yes no yes Yes NA", "classification", ["Yes", "no", "Yes", "Yes"]),
        ('"NA" "EU" NA', "classification", ["NA", "EU"]),
        ("1.5 2 inf 7 NA", "regression", [1.5, 2, 7]),
        ("US$1.50 US$2 $- US$7", "regression", [1.5, 2, 0, 7]),
        ("1:00:00 0:30:00", "regression", [3600, 1800]),
    ],
)
def test_targets(tmp_path, values, kind, kept):
    table = labelled(tmp_path, values)
    assert (table.kinds["y"], table.y["y"].tolist(), len(table.x)) == (kind, kept, len(kept))


def test_a_target_that_is_not_understood_is_refused(tmp_path):
    for values, message in (
        ("EU NA AS", "line 3: 'NA' could be a class"),
        ("2024-01-01 2024-01-02", "numbers or classes"),
        (" ".join(f"~{value}" for value in range(30)), "too rare to be classes"),
    ):
        with pytest.raises(ValueError, match=message):
            labelled(tmp_path, values)
    assert labelled(tmp_path, "EU NA AS", y="category").y["y"].tolist() == ["EU", "NA", "AS"]


def test_formulas_are_written_as_text_and_come_back(tmp_path):
    names = ["=1+1", "@a", "-2", "'=x", "plain"]
    write_csv(pd.DataFrame({"=name": names}), tmp_path / "t.csv")
    header, *lines = (tmp_path / "t.csv").read_text().split()
    assert [header, *lines] == ["'=name", "'=1+1", "'@a", "-2", "''=x", "plain"]
    assert [restore_text(line) for line in lines] == names
