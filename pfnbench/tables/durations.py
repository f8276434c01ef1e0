"""Times of day and durations, both as seconds."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pfnbench.tables.cells import Cells, matches, only_strays, overrule, parts
from pfnbench.tables.numbers import Amounts

CLOCK = (
    r"^(?P<minus>-?)(?P<first>\d+)(?:[:h](?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?)?"
    r" ?(?P<half>[ap]?)(?:\.?m\.?)?(?: ?(?:z|utc|gmt|[+-]\d\d:?\d\d))?$"
)
HAS_CLOCK = r":\d\d|\dh\d\d$|\d ?[ap]\.?m\.?$"
THREE_FIELDS = r":\d\d:"
# 1h 30m, 2 days 04:00:00 and PT90M, which pandas reads.
IN_WORDS = r"^-?\d[\d.]* ?[wdhms]|^-?p[\dt]"


def clock_seconds(text: pa.Array, minutes_first: bool = False) -> np.ndarray:
    """13:27, 1:27:05 pm or 36:10:00 as seconds; NaN for anything else.

    Two fields are hours and minutes, unless `minutes_first` or a fraction, as in 1:27.5, says otherwise.
    """
    encoded = text.dictionary_encode()
    clock = parts(encoded.dictionary, CLOCK)
    given = {name: matches(part, ".") for name, part in clock.items()}
    first, second, third, fraction = (
        pc.replace_substring(pc.binary_join_element_wise("0", clock[name], ""), ",", ".").cast(pa.float64()).to_numpy()
        for name in ("first", "second", "third", "fraction")
    )
    hours = np.where(given["half"], first % 12 + 12 * matches(clock["half"], "p"), first)
    no_hours = ~given["third"] & ~given["half"] & (given["fraction"] | minutes_first)
    seconds = np.where(no_hours, 60 * first + second, 3600 * hours + 60 * second + third) + fraction
    valid = given["first"] & matches(encoded.dictionary, HAS_CLOCK)
    return np.where(valid, np.where(given["minus"], -seconds, seconds), np.nan)[encoded.indices.to_numpy()]


def _seconds(cells: Cells, minutes_first: bool = False) -> np.ndarray:
    seconds = clock_seconds(cells.plain, minutes_first)
    worded = np.isnan(seconds) & matches(cells.plain, IN_WORDS)
    text = pd.Series(cells.plain.filter(worded).to_pylist(), dtype=object)
    text = text.str.replace(r"(?<=hr)s|(?<=min)s|(?<=sec)s", "", regex=True).str.replace(r"\bweeks?", "W", regex=True)
    text = text.str.replace(r"^-?p.*", lambda found: found[0].upper(), regex=True)
    text = text.str.replace(r"(?<![a-z])[dw](?![a-z])", lambda found: found[0].upper(), regex=True)
    seconds[worded] = pd.to_timedelta(text, errors="coerce").dt.total_seconds()
    return np.where(cells.among(["0"]), 0, seconds)


def holds_durations(cells: Cells) -> bool:
    """Numbers with one unit, such as 90 min, are left to be numbers in that unit."""
    sample = cells.sample
    if 2 * matches(sample.plain, f"{HAS_CLOCK}|{IN_WORDS}").sum() <= len(sample.values):
        return False
    amounts = sample.parsed(Amounts)
    one_unit = len(amounts.unit_counts) <= 1 and 2 * amounts.good.sum() > len(sample.values)
    if one_unit or 2 * np.isfinite(_seconds(sample)).sum() <= len(sample.values):
        return False
    good = np.isfinite(cells.parsed(_seconds))
    stray = cells.filled & ~good
    # A few codes, such as 2D, 3D, 4S and 5X, may look like durations by chance.
    return not stray.any() or (good.sum() > 5 and only_strays(good, stray))


@dataclass(frozen=True)
class Duration:
    """A duration, or a time of day as the time since midnight. With `minutes_first`, 59:10 is under an hour."""

    minutes_first: bool = False
    type: ClassVar[str] = "duration"

    @classmethod
    def fit(cls, cells: Cells) -> "Duration":
        if cells.content != "text":
            return cls()
        # Race times run from 59:10 on to 1:02:03.
        hours, long = cells.parsed(_seconds) / 3600, matches(cells.plain, THREE_FIELDS)
        short = matches(cells.plain, r"^\d+:\d\d$")
        return cls(bool(long.any() and (hours[short] > 24).any() and not (hours[long] > 24).any()))

    def describe(self) -> str:
        return "in seconds"

    def read(self, cells: Cells, decimal: str | None = None) -> np.ndarray:
        if cells.content == "duration":
            column = cells.column if cells.column.dtype.kind == "m" else cells.column.astype(object)
            return pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan)
        seconds = _seconds(cells, True) if self.minutes_first else cells.parsed(_seconds)
        cells.refuse(
            cells.filled & np.isnan(seconds),
            "is not a time such as 13:27 or 1h 30m, but the column holds times. Correct or empty the cell; if these "
            f"are categories, {overrule('category')}.",
        )
        return cells.spread(seconds)
