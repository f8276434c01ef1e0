"""What a column of text holds: numbers or dates as people write them, or just text."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

MISSING = {"", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "nat"}
# Missing among numbers, but a fair name for a category.
NO_NUMBER = {"-", "--", "–", "—", ".", "none", "missing", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
TRUTH = {"true": 1.0, "false": 0.0}
DECORATION = re.compile(
    r"^'|[$€£¥₹%]|^(?:USD|EUR|GBP|CHF)|(?:USD|EUR|GBP|CHF)$|(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))"
)
_NUMBER = r"[+-]?(?:(?:(?:\d+|[1-9]\d{0,2}(?:G\d{2,3})*G\d{3})(?:D\d*)?|D\d+)(?:e[+-]?\d+)?|inf(?:inity)?)"
NUMBER = {
    decimal: re.compile(
        _NUMBER.replace("G", re.escape(group)).replace("D", re.escape(decimal)), re.IGNORECASE | re.ASCII
    )
    for decimal, group in ((".", ","), (",", "."))
}
PLAIN_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?"
DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:[ T].*)?|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"
)
# A column with no more distinct numbers than this, beside some text, is a scale such as 1, 2, 3, "4 or more".
FEW_NUMBERS = 12


class AmbiguousColumnError(ValueError):
    def __init__(self, column: pd.Series, value: str, problem: str) -> None:
        place = f"{column.index.name or 'row'} {column.index[column.eq(value).to_numpy(bool, na_value=False)][0]}"
        super().__init__(f"Column {column.name!r}, {place}: {value!r} {problem}")


def clean(column: pd.Series) -> pd.Series:
    """Stripped strings, with None for every way of writing a missing value."""
    codes, values = pd.factorize(column.astype(object).where(column.notna()).map(str, na_action="ignore"))
    stripped = [value.strip() for value in values]
    kept = [None if value.lower() in MISSING else value for value in stripped]
    return pd.Series(np.array([*kept, None], dtype=object)[codes], column.index, object, column.name)


def _bare(value: str) -> str:
    value = DECORATION.sub("", value).strip().replace("−", "-")
    if value.startswith("(") and value.endswith(")"):
        return "-" + value[1:-1].strip()
    return "-" + value[:-1] if value.endswith("-") else value


def number(value: str, decimal: str) -> float | None:
    if value.lower() in TRUTH:
        return TRUTH[value.lower()]
    bare = _bare(value)
    if not NUMBER[decimal].fullmatch(bare):
        return None
    return float(bare.replace("," if decimal == "." else ".", "").replace(",", "."))


def decimal_mark(column: pd.Series) -> str | None:
    """The decimal mark that reads more of a clean column, if either does."""
    values = [value for value in column.dropna().unique() if "," in value or "." in value][:300]
    points, commas = (sum(number(value, decimal) is not None for value in values) for decimal in ".,")
    return None if points == commas or 2 * max(points, commas) < len(values) else "." if points > commas else ","


def to_numbers(column: pd.Series, decimal: str | None, required: bool = False) -> pd.Series | None:
    """A clean column as floats, or None if it holds text. Stray text among numbers is an error, never a category."""
    if decimal == "." and column.dropna().str.fullmatch(PLAIN_NUMBER).all():
        return column.astype(float)
    values = [value for value in column.dropna().unique() if value.lower() not in NO_NUMBER]
    decimal = decimal_mark(column) or decimal
    numbers = {value: number(value, decimal or ".") for value in values}
    stray = [value for value, parsed in numbers.items() if parsed is None]
    if stray:
        found = [parsed for parsed in numbers.values() if parsed is not None]
        measured = len(found) > FEW_NUMBERS or any(parsed % 1 for parsed in found)
        if required or (measured and len(found) > len(stray) and (len(stray) <= 5 or len(found) >= 9 * len(stray))):
            raise AmbiguousColumnError(
                column,
                stray[0],
                "is not a number, but the column holds numbers. Correct or empty the cell; if these are categories, "
                "say so (--categorical, suite.categorical, or the category dtype).",
            )
        return None
    if decimal is None and (unclear := [value for value in values if number(value, ",") != numbers[value]]):
        raise AmbiguousColumnError(
            column,
            unclear[0],
            "has a decimal mark or a thousands mark. Name the decimal mark (--decimal, suite.decimal).",
        )
    return column.map(numbers).astype(float)


def date_readings(column: pd.Series) -> dict[str, pd.Series]:
    """A clean column under each date format that fits all of it."""
    present = column.dropna()
    if present.empty or not all(DATE.fullmatch(value) for value in present.unique()):
        return {}
    first = present.iloc[0]
    if re.match(r"\d{4}", first):
        formats: list[str | None] = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):
            formats = [guess_datetime_format(first, dayfirst=day_first) for day_first in (False, True)]
        mark = re.sub(r"\d", "", first)[0]
        formats += [mark.join(parts) for parts in (("%m", "%d", "%y"), ("%d", "%m", "%y"), ("%d", "%b", "%y"))]
    readings = {form: pd.to_datetime(column, format=form, errors="coerce", utc=True) for form in formats if form}
    return {form: dates for form, dates in readings.items() if dates.count() == len(present)}


def to_dates(column: pd.Series, preferred: str | None = None) -> tuple[pd.Series, str] | None:
    """A clean column as dates, with their format; None if it holds something else."""
    readings = date_readings(column)
    if not readings:
        return None
    if preferred in readings:
        return readings[preferred], preferred
    (form, dates), *others = readings.items()
    for _, other in others:
        if not other.equals(dates):
            value = column[(other != dates) & dates.notna()].iloc[0]
            raise AmbiguousColumnError(column, value, "could be day-first or month-first. Write dates as 2024-02-01.")
    return dates, form
