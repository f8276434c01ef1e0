"""Columns that only count the rows.

In a table sorted by its target, a row number predicts the training rows perfectly and new rows not at all. A time
index looks the same, but its trend carries on. The column's name tells them apart where it can, and else the target.
"""

import re
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

TIME_WORDS = {
    *("t", "time", "timestamp", "timestep", "step", "period", "epoch", "cycle", "date", "age"),
    *("year", "yr", "season", "quarter", "month", "week", "day", "hour", "minute", "second"),
}
ID_WORDS = {"id", "uid", "rowid", "unnamed"}
COUNT_WORDS = {"row", "rownames", "rownum", "rownumber", "index", "idx", "no", "nr", "serial", "key", "obs", "record"}
# With fewer rows, a trend cannot be told from chance.
MIN_ROWS = 20
# Standard errors by which a correlation must differ from zero.
SIGNIFICANT = 3.5


def _words(name: Hashable) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()
    return [word.removesuffix("s") if word[:-1] in TIME_WORDS else word for word in re.findall(r"[^\W\d_]+", spaced)]


def _looks_sorted(values: np.ndarray) -> bool:
    """Monotone, in the uneven steps of a sorted sample rather than the even ones of a smooth trend."""
    steps = np.diff(values[np.isfinite(values)])
    if len(steps) < 2 or not steps.any() or min((steps > 0).mean(), (steps < 0).mean()) > 0.01:
        return False
    return bool(np.median(np.abs(np.diff(steps))) >= 0.6 * np.median(np.abs(steps)))


def _follows_the_rows(y: np.ndarray) -> bool:
    """Whether a quantity has a trend, or resembles the row before. Copied rows are no evidence of either."""
    ranks = pd.Series(y[np.r_[True, np.diff(y) != 0]]).rank().to_numpy()
    if len(ranks) < 4:
        return False
    correlations = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1], np.corrcoef(ranks[1:], ranks[:-1])[0, 1]
    return max(abs(correlations[0]), correlations[1]) * len(ranks) ** 0.5 > SIGNIFICANT


def counts_rows(name: Hashable, values: np.ndarray, y: np.ndarray | None, others: Iterable[np.ndarray]) -> bool:
    """Whether a column of numbers is a row number or an id.

    `y` is the target, [rows] or [rows, outputs], as floats if it is a quantity. `others` are the table's other columns
    that vary, as numbers.
    """
    if len(values) < 3 or values[0] % 1 or values[0] == values[1] or (values != np.floor(values)).any():
        return False
    words = _words(name)
    if TIME_WORDS.intersection(words):
        return False
    if ID_WORDS.intersection(words[:1] + words[-1:]):
        return pd.Index(values).is_unique
    steps = np.diff(values) * np.sign(values[1] - values[0])
    # Some rows may have been dropped since they were numbered.
    if steps.min() < 1 or (steps == 1).mean() < 0.5:
        return False
    if COUNT_WORDS.intersection(words):
        return True
    others = list(others)
    if len(values) < MIN_ROWS or not others or y is None or (values.min() >= 1700 and values.max() <= 2100):
        return False
    if y.dtype.kind != "f" or any(map(_looks_sorted, others)):
        return True
    outputs = y.reshape(len(y), -1).T
    return any(map(_looks_sorted, outputs)) or not any(map(_follows_the_rows, outputs))
