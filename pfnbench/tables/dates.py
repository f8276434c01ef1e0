"""Dates and timestamps. A cell is cut into its day, its clock and its zone, and pandas parses the distinct days."""

import contextlib
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pfnbench.tables.cells import Cells, matches, only_strays, overrule, parts, warn
from pfnbench.tables.durations import clock_seconds
from pfnbench.tables.numbers import PLAIN

STAMP = (
    r"^(?P<before>(?:.*?\D)??)(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?|\d\d? ?[ap]m)"
    r" ?(?P<zone>(?:z|utc|gmt)?(?: ?[+-]\d\d?(?::?\d\d)?)?)(?: ?(?:[a-z]{1,3}t|[a-z]+/[a-z_/]+|\(.*\))$)?"
    r"(?P<after>(?:[ ,].*)?)$"
)
# Clocks without colons: 20240131T130500 and 2024-01-31_13-05-00.
BARE_CLOCK = r"^(?:(\d{8})t?|(\d+[-/.]\d+[-/.]\d+)[ t_])(\d\d)[-.]?(\d\d)[-.]?(\d\d)(z?)$"
OFFSET = r"(?P<sign>[+-])(?P<hours>\d\d??):?(?P<minutes>\d\d)?$"
# Rewritten in this order, the ways to write a day differ only in the order of its fields.
TIDYING = {
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|t)\b|\b(?:of|at)\b": " ",
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t?ember|t|ober)?(?![a-z])": r" \1 ",
    r"^(\d{4})\W?q(?:tr)?([1-4])": lambda found: f"{found[1]} {3 * int(found[2]) - 2}",
    r"^q([1-4])\W*(\d{4})": lambda found: f"{found[2]} {3 * int(found[1]) - 2}",
    r"^(?:q([1-4])\W*|([1-4])q)(\d\d)$": lambda found: f"m{3 * int(found[1] or found[2]) - 2} {found[3]} q",
    r"^(\d\d)/(\d\d)$": r"m\1 \2",
    r"^(\d{4})\W?w(\d\d?)$": r"\1 w\2 1",
    r"^(\d{4})(\d\d)(\d\d) *$": r"\1 \2 \3",
    r"(?<=\d{4})m(?=\d)|[-/.,:'年月日 ]+": " ",
}
CLEAR_FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%G w%V %u", "m%m %y q"),
)
# Rival readings of the same text. A whole column settles which one is meant.
RIVALS = (
    {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y"), "year-first": ("%y %m %d",)},
    {"month-year": ("%b %y", "%y %b", "m%m %y"), "month-day": ("%b %d", "%d %b", "m%m %d")},
)
READINGS = {name: formats for rivals in RIVALS for name, formats in rivals.items()}
# Two-digit years are placed so that the training table's latest is no later than this.
LATEST_SHORT_YEAR = 2049
# Databases write "never" and "always" as 9999-12-31 and 0001-01-01.
EARLIEST, LATEST = np.datetime64("1000-01-01", "us"), np.datetime64("2900-01-01", "us")
NO_DATE = np.datetime64("NaT", "us")


def _parse(days: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    """Each day under the first format that fits it. One without a year falls in a leap year."""
    dates, text = np.full(len(days), NO_DATE), days.to_numpy()
    fields = np.array([day.count(" ") for day in text], int)
    for form in formats:
        left = np.isnat(dates) & (fields == form.count(" "))
        if left.any():
            year, with_year = ("", form) if {"%Y", "%y", "%G"} & set(form.split()) else (" 2000", f"{form} %Y")
            dates[left] = pd.to_datetime(text[left] + year, format=with_year, errors="coerce").to_numpy(NO_DATE.dtype)
    return pd.Series(dates, days.index)


class Stamps:
    """Each distinct value of a column of text as a day, seconds since midnight, and an offset from UTC if given."""

    def __init__(self, cells: Cells) -> None:
        days = cells.plain
        if matches(cells.sample.plain, BARE_CLOCK).any():
            days = pc.replace_substring_regex(days, BARE_CLOCK, r"\1\2 \3:\4:\5\6")
        timed = matches(days, r":\d|[ap]m\b")
        stamp = parts(days.filter(timed), STAMP)
        self.seconds, self.offset = np.zeros(len(timed)), np.full(len(timed), np.nan)
        if timed.any():
            day = pc.binary_join_element_wise(stamp["before"], stamp["after"], " ")
            days = pc.replace_with_mask(days, timed, day)
            seconds = clock_seconds(stamp["clock"])
            self.seconds[timed] = np.where(seconds <= 86_400, seconds, np.nan)
            self.offset[timed] = _offsets(stamp["zone"])
        encoded = days.dictionary_encode()
        self.day, self.days = encoded.indices.to_numpy(), pd.Series(encoded.dictionary.to_pylist(), dtype=object)
        for pattern, replacement in TIDYING.items():
            self.days = self.days.str.replace(pattern, replacement, regex=True)
        self.days = self.days.str.strip()
        self.short_year = ~self.days.str.contains(r"\d{4}").to_numpy(bool)
        self.clear = _parse(self.days, CLEAR_FORMATS)
        self.readings = {name: _parse(self.days[self.clear.isna()], formats) for name, formats in READINGS.items()}
        self.readable = (self.clear.notna() | pd.DataFrame(self.readings).notna().any(axis=1)).to_numpy(bool)[self.day]

    def values_of(self, days: pd.Series) -> np.ndarray:
        """A mask over some of the days, as one over the column's values."""
        return days.reindex(self.days.index, fill_value=False).to_numpy(bool)[self.day]


def _offsets(zones: pa.Array) -> np.ndarray:
    """Seconds east of Greenwich; NaN where no zone is named."""
    encoded = zones.dictionary_encode()
    offset = {name: pd.Series(part.to_pylist()) for name, part in parts(encoded.dictionary, OFFSET).items()}
    hours, minutes = (offset[name].replace("", "0").astype(int) for name in ("hours", "minutes"))
    seconds = np.where(offset["sign"] == "-", -60, 60) * (60 * hours + minutes)
    return np.where(matches(encoded.dictionary, "^$"), np.nan, seconds)[encoded.indices.to_numpy()]


def _iso(cells: Cells) -> np.ndarray | None:
    """The usual case, many times faster: ISO dates with no zone."""
    with contextlib.suppress(pa.ArrowInvalid):
        stamps = pc.if_else(cells.filled, cells.values, None).cast(pa.timestamp("us"))
        return stamps.to_numpy(zero_copy_only=False)
    return None


def _spread_of(dates: pd.Series, reading: str) -> float:
    """The dates' range, in the reading's own steps."""
    return (dates.max() - dates.min()).days / (30 if reading == "month-year" else 1)


def _choose(cells: Cells, rivals: list[str], fixed: tuple[str, ...]) -> str | None:
    """The rival that reads most of the column, unless one is fixed. Day and month are never told apart by a guess."""
    stamps = cells.parsed(Stamps)
    read = {name: stamps.readings[name] for name in rivals if stamps.readings[name].notna().any()}
    most = max((dates.count() for dates in read.values()), default=0)
    best = [name for name in rivals if name in fixed] or [name for name in read if read[name].count() == most]
    if not read or not best:
        return next(iter(best), None)
    chosen = best[0]
    # 24-01-31 and its neighbours make a short run of dates year first, and a scatter over 31 years day first.
    if len(best) > 1 and best[-1] != "month-first":
        tight, first = (_spread_of(read[name], name) for name in (best[-1], chosen))
        # A column of "Feb 16" that reaches the 30th is no run of years.
        whole_months = chosen == "month-year" and read[chosen].dt.year.max() >= 2030
        chosen = best[-1] if 2 * tight < first or whole_months else chosen
    if swapped := {"day-first": "month-first", "month-first": "day-first"}.get(chosen):
        dates, other = stamps.readings[chosen], stamps.readings[swapped]
        cells.refuse(
            stamps.values_of(dates.isna() & other.notna()),
            f"is {swapped}, but the column is {chosen}. Write dates as 2024-02-01.",
        )
        if swapped in best:
            cells.refuse(
                stamps.values_of(dates.notna() & (dates != other)),
                f"could be day-first or month-first. Write dates as 2024-02-01, or {overrule('date:day-first')}.",
            )
    return chosen


def _first_year(years: np.ndarray, short: np.ndarray) -> int:
    """The start of the century, centred on the training dates, into which two-digit years fall."""
    if not short.all():
        return int(np.median(years[~short])) - 50
    digits = np.unique(years % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    latest = LATEST_SHORT_YEAR - (LATEST_SHORT_YEAR - digits[gaps.argmax()]) % 100
    return int(latest + gaps.max() // 2 - 99)


def holds_dates(cells: Cells) -> bool:
    """Whether a column is one of dates, apart from a few odd cells. Whole numbers count if all are like 20240131."""
    if cells.content == "number":
        numbers = cells.column.to_numpy(float, na_value=np.nan) if cells.column.dtype.kind in "iuf" else np.empty(0)
        numbers = numbers[~np.isnan(numbers)]
        eight_digits = len(numbers) > 1 and 19000101 <= numbers.min() < numbers.max() <= 21001231
        return bool(eight_digits and cells.parsed(Stamps).readable.all())
    sample = cells.sample
    like_dates = matches(sample.plain, r"\d\D+\d|\d\W*[a-z]{3}|[a-z]{3}\W*\d") & ~matches(sample.plain, PLAIN)
    if 2 * (like_dates | matches(sample.plain, r"^\d{8}(?:\d{6})?$")).sum() <= len(sample.values):
        return False
    if matches(sample.plain, r"^\d{8,}$").any():
        return bool(
            matches(cells.plain, "^(19|20)")[cells.filled].all() and cells.parsed(Stamps).readable[cells.filled].all()
        )
    if 2 * sample.parsed(Stamps).readable.sum() <= len(sample.values):
        return False
    if cells.parsed(_iso) is not None:
        return True
    readable = cells.parsed(Stamps).readable
    return only_strays(readable, cells.filled & ~readable)


@dataclass(frozen=True)
class Date:
    """A date or a timestamp, on the wall clock of `zone`.

    `readings` settle text such as 01/02/24, two-digit years fall in the century from `first_year`, and `format` is a
    `strptime` format that the user named.
    """

    readings: tuple[str, ...] = ()
    first_year: int = LATEST_SHORT_YEAR - 99
    zone: tzinfo = UTC
    format: str | None = None
    type: ClassVar[str] = "date"

    @classmethod
    def fit(cls, cells: Cells, form: str | None = None) -> "Date":
        """`form` is a reading such as day-first, or a `strptime` format."""
        if form and form not in READINGS and "%" not in form:
            raise ValueError(f"A date's format is one of {', '.join(READINGS)}, or such as %d%m%Y; got {form!r}.")
        date = cls((form,)) if form in READINGS else cls(format=form)
        short = np.zeros(len(cells.column), bool)
        if cells.content == "date":
            date = replace(date, zone=getattr(cells.column.dropna().iloc[0], "tzinfo", None) or UTC)
        elif not date.format and cells.parsed(_iso) is None:
            stamps = cells.parsed(Stamps)
            chosen = (_choose(cells, list(rivals), date.readings) for rivals in RIVALS)
            offset = pd.Series(stamps.offset).mode()
            zone = timezone(timedelta(seconds=offset[0])) if len(offset) else UTC
            date, short = (
                cls(tuple(filter(None, chosen)), zone=zone),
                cells.spread(stamps.short_year[stamps.day], False),
            )
        dates = date._native(cells) if cells.content == "date" else cells.spread(date._written(cells), NO_DATE)
        known = (dates > EARLIEST) & (dates < LATEST)
        years = dates[known].astype("datetime64[Y]").astype(int) + 1970
        return replace(date, first_year=_first_year(years, short[known])) if known.any() else date

    def describe(self) -> str:
        return ", ".join(filter(None, [self.format, *self.readings, None if self.zone == UTC else str(self.zone)]))

    def read(self, cells: Cells, decimal: str | None = None) -> np.ndarray:
        """datetime64. A cell that is no date is missing, and is named."""
        if cells.content == "date":
            dates = self._native(cells)
        else:
            written = self._written(cells)
            odd = cells.filled & np.isnat(written) & ~matches(cells.plain, r"\b(?:9999|0001|0000)\b")
            cells.refuse(
                odd & matches(cells.plain, r"^-?\d{2,7}(?:[.,]\d+)?$|^\d{9,}$"),
                "is a number, but the column holds dates. Write it as 2024-02-01.",
            )
            if odd.any():
                warn(f"{cells.name_first(odd)} is not a date. Such cells ({cells.counts[odd].sum()}) are missing.")
            dates = cells.spread(written, NO_DATE)
        return np.where((dates > EARLIEST) & (dates < LATEST), dates, NO_DATE)

    def _native(self, cells: Cells) -> np.ndarray:
        column = cells.column
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype) and column.dtype.kind == "M":
            return (self._on_wall_clock(column) if column.dt.tz else column).to_numpy(NO_DATE.dtype)
        # Objects may mix zones, and lie outside pandas' range of years. Their text is ISO.
        return cells.spread(self._written(cells), NO_DATE)

    def _on_wall_clock(self, instants: pd.Series) -> pd.Series:
        return instants.dt.tz_convert(self.zone).dt.tz_localize(None)

    def _written(self, cells: Cells) -> np.ndarray:
        if self.format and cells.content != "date":
            dates = pd.to_datetime(cells.values.to_pandas(), format=self.format, errors="coerce", utc=True)
            if dates.notna().any():
                return self._on_wall_clock(dates).to_numpy(NO_DATE.dtype)
        if (iso := cells.parsed(_iso)) is not None:
            return iso
        stamps = cells.parsed(Stamps)
        days = stamps.clear.copy()
        for rivals in RIVALS:
            if reading := _choose(cells, list(rivals), self.readings):
                days = days.fillna(stamps.readings[reading])
        shifts = (days.dt.year[stamps.short_year].dropna() - self.first_year) // 100
        for centuries, moved in shifts.groupby(shifts):
            days[moved.index] -= pd.DateOffset(years=100 * int(centuries))
        seconds = stamps.seconds - np.nan_to_num(stamps.offset)
        dates = pd.Series(days.to_numpy(NO_DATE.dtype)[stamps.day] + (1e6 * seconds).round().astype("timedelta64[us]"))
        return dates.where(np.isnan(stamps.offset), self._on_wall_clock(dates.dt.tz_localize(UTC))).to_numpy()
