"""Numbers as people write them: with either decimal mark, thousands marks, a currency or a unit."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pfnbench.tables.cells import MISSING, PLACEHOLDERS, Cells, matches, only_strays, overrule, parts

MARKS = (".", ",")
ANSWERS = {"true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "t": 1, "f": 0}
WORDS = ("true", "false", *(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")))
# All patterns are RE2's, and see lower case.
CURRENCY = (
    r"[a-z]{0,3} ?\p{Sc}|kr\.?|rs\.?|rp|usd|eur|gbp|chf|jpy|cny|rmb|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|rub|try"
    r"|brl|mxn|zar|ngn|aed|ils|krw|hkd|sgd|thb|idr"
)
PLAIN = r"^-?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?$"
# The digits, and what stands before and after them.
AMOUNT = (
    r"^(?P<before>(?:\D*(?:kr|rs)\.)?\D*?)(?P<digits>[.,]?\d(?:[.,]?\d|[ '’]\d{3})*(?:e[+-]?\d+)?)"
    r"(?P<after>(?:\D+[23]?)?)$"
)
# What may surround the digits, which # stands for: -$#, ($#), #-, #,- kr, # km/h.
SURROUNDINGS = (
    rf"^'?(?P<outer>[-+−–(]?) *(?P<currency>{CURRENCY})? *(?P<inner>[-+−–(]?) *#(?:[.,]-*)?(?P<last>-?)(?: *\))?"
    r"(?P<unit> *[\pL\p{Sc}%‰°][\pL\p{Sc}°/. ]{0,12}[23]?)? *\)?$"
)
ACCOUNTING_ZERO = rf"^(?:(?:{CURRENCY}) *[-–]|[-–] *(?:{CURRENCY}))$"
WELL_FORMED = {
    decimal: rf"^(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}})(?:[{decimal}]\d+)?"
    rf"|[{decimal}]\d+)(?:e[+-]?\d+)?$"
    for decimal, group in (MARKS, MARKS[::-1])
}
# Such as 1,234: the one form that is a number under both marks, and not the same number.
EITHER_MARK = r"^[1-9]\d{0,2}[.,]\d{3}$"
# Beside 1.2k, a bare 950 does not mean 950k.
MULTIPLIERS = ("k", "m", "b", "mn", "bn", "mio", "thousand", "million", "billion", "lakh", "crore")
# A column with no more distinct numbers than this, beside some text, is a scale such as 1, 2, 3, "4 or more".
FEW_NUMBERS = 12
FEW_UNITS = 5


def _is_symbol(unit: str) -> bool:
    """A currency or %, which makes a number of even a few digits."""
    return bool(unit and matches(pa.array([unit]), rf"^(?:{CURRENCY}|%)$")[0])


class Amounts:
    """Each distinct value of a column, taken apart into digits, a sign and a unit.

    Attributes:
        good: Which values are numbers under some decimal mark.
        unclear: Which are different numbers under the two marks.
        marks: The decimal marks that some value shows.
        unit: Each value's place among `units`, where "" is no unit.
    """

    def __init__(self, cells: Cells) -> None:
        self.known = np.full(len(cells.values), np.nan)  # the numbers that need no decimal mark
        if matches(cells.plain, PLAIN)[cells.filled].all():
            self.digits, self.spaced = pc.utf8_ltrim(cells.plain, "-"), False
            self.negative = pc.starts_with(cells.plain, "-").to_numpy(zero_copy_only=False)
            self.unit, self.units = np.zeros(len(self.known), int), [""]
        else:
            self._take_apart(cells)
        if cells.column.dtype == object and "mixed" in pd.api.types.infer_dtype(cells.column):
            # A spreadsheet's column may hold true numbers among its text.
            native = cells.column.map(lambda cell: isinstance(cell, Real)).to_numpy(bool) & (cells.codes >= 0)
            self.known[cells.codes[native]] = cells.column[native].to_numpy(float)
        unknown = np.isnan(self.known)
        self.valid = {mark: matches(self.digits, WELL_FORMED[mark]) & unknown for mark in MARKS}
        self.unclear = matches(self.digits, EITHER_MARK) & unknown
        self.good = self.valid["."] | self.valid[","] | ~unknown
        self.marks = {mark for mark, other in (MARKS, MARKS[::-1]) if (self.valid[mark] & ~self.valid[other]).any()}

    def _take_apart(self, cells: Cells) -> None:
        amount = parts(cells.plain, AMOUNT)
        # A column has few distinct surroundings, however many amounts.
        encoded = pc.binary_join_element_wise(amount["before"], amount["after"], "#").dictionary_encode()
        around = pd.DataFrame(
            {name: part.to_pylist() for name, part in parts(encoded.dictionary, SURROUNDINGS).items()}
        )
        which = encoded.indices.to_numpy()
        self.digits = pc.if_else(matches(encoded.dictionary, SURROUNDINGS)[which], amount["digits"], "")
        self.negative = (around["outer"] + around["inner"] + around["last"]).str.contains(r"[-−–(]").to_numpy()[which]
        self.spaced = bool(around["unit"].str.startswith(" ").any())
        singular = around["unit"].str.strip(" .").str.replace(r"(?<=\w\w)s$", "", regex=True)
        unit, units = pd.factorize((around["currency"].str.strip(".") + " " + singular).str.strip())
        self.unit, self.units = unit[which], list(units)
        words = cells.among(WORDS)
        self.known[words] = [float(ANSWERS.get(word, word)) for word in cells.plain.filter(words).to_pylist()]
        self.known[matches(cells.plain, ACCOUNTING_ZERO)] = 0

    def numbers(self, decimal: str) -> np.ndarray:
        """`decimal` settles the unclear values alone. NaN where there is no number."""
        numbers = self.known.copy()
        for mark, group in (MARKS, MARKS[::-1]):
            chosen = self.valid[mark] & (True if mark == decimal else ~self.valid[decimal])
            if not chosen.any():
                continue
            digits = self.digits.filter(chosen)
            for separator in (group, " ", "'", "’"):
                digits = pc.replace_substring(digits, separator, "")
            size = pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy()
            numbers[chosen] = np.where(self.negative[chosen], -size, size)
        return numbers

    @cached_property
    def unit_counts(self) -> dict[str, int]:
        """How many of the numbers carry each unit, the commonest first."""
        counts = np.bincount(self.unit[self.good], minlength=len(self.units))
        return {
            self.units[place]: counts[place]
            for place in np.argsort(-counts, kind="stable")
            if counts[place] and self.units[place]
        }

    def in_units(self, units: Collection[str]) -> np.ndarray:
        return np.array([unit in units for unit in self.units])[self.unit]


def _zero_padded(cells: Cells) -> bool:
    """Codes such as 01234. One padded value among numbers of many lengths is only a slip."""
    padded, lengths = matches(cells.plain, r"^0\d+$").sum(), pc.utf8_length(cells.plain).to_numpy()[cells.filled]
    if not padded or matches(cells.plain, r"\d[.,]\d").any():
        return False
    return 5 * padded >= len(lengths) or np.bincount(lengths).max() >= 0.9 * len(lengths)


def holds_numbers(cells: Cells) -> bool:
    """Whether a column of text is one of numbers, apart from slips that `Number.read` then names."""
    if 2 * cells.sample.parsed(Amounts).good.sum() <= len(cells.sample.values) or _zero_padded(cells):
        return False
    amounts = cells.parsed(Amounts)
    good, units = amounts.good, amounts.unit_counts
    fractional = bool(matches(amounts.digits, r"[.,]")[good].any())
    measured = fractional or good.sum() > FEW_NUMBERS
    worded = [unit for unit in units if not _is_symbol(unit)] if len(units) <= FEW_UNITS else list(units)
    if worded and 2 * sum(units.values()) <= good.sum():
        good = good & amounts.in_units([""])
    elif len(worded) > 1:
        # 5 kg beside 300 g is worth a message; seat 12A and 12 High St are not numbers at all.
        short = len(worded) <= FEW_UNITS and not any(" " in unit[2:] for unit in worded)
        return short and measured and (fractional or amounts.spaced)
    elif worded and not (measured or amounts.spaced):
        return False
    stray = cells.filled & ~good
    # Codes such as 250.01 and V57 recur; measurements with a footnote mark do not.
    return not stray.any() or (measured and only_strays(good, stray)) or (fractional and cells.counts.max() == 1)


@dataclass(frozen=True)
class Number:
    """A quantity. `decimal` is None where the training table did not show a mark."""

    decimal: str | None = "."
    unit: str = ""
    type: ClassVar[str] = "number"

    @classmethod
    def fit(cls, cells: Cells, decimal: str | None) -> "Number":
        """`decimal` stands where the column itself leaves the mark open."""
        if cells.content != "text":
            return cls(decimal)
        amounts = cells.parsed(Amounts)
        unit = next(iter(amounts.unit_counts), "")
        usual = 2 * sum(amounts.unit_counts.values()) > amounts.good.sum() or _is_symbol(unit)
        if len(amounts.marks) == 1:
            (decimal,) = amounts.marks
        elif decimal is None:
            _refuse_unclear(cells, amounts.unclear)
        return cls(decimal, unit if usual else "")

    def describe(self) -> str:
        return ", ".join(filter(None, [self.unit and f"in {self.unit}", "decimal comma" * (self.decimal == ",")]))

    def read(self, cells: Cells, decimal: str | None = None) -> np.ndarray:
        """Floats. `decimal` stands where the cells contradict the training table's mark, or neither shows one."""
        numbers = self._numbers(cells, decimal)
        if self.unit == "%" and not matches(cells.plain, "%").any() and not (np.abs(numbers) > 1).any():
            cells.refuse(
                matches(cells.plain, r"[.,]"), "could be a share or a percentage. Write it with %, as in training."
            )
        return numbers

    def _numbers(self, cells: Cells, decimal: str | None) -> np.ndarray:
        if cells.content == "number":
            column = cells.column if cells.column.dtype.kind in "biuf" else cells.column.astype(object)
            return (column.where(column.notna(), np.nan) if column.dtype == object else column).to_numpy(
                float, na_value=np.nan
            )
        amounts = cells.parsed(Amounts)
        answers, stray = cells.among(ANSWERS) & ~amounts.good, cells.filled & ~amounts.good
        if self.unit and stray.any():
            stray &= ~cells.among([f"{word} {self.unit}".strip() for word in (*MISSING, *PLACEHOLDERS)])
        if not (answers | ~cells.filled).all():
            cells.refuse(
                stray,
                "is not a number, but the column holds numbers. Correct or empty the cell; if these are categories, "
                f"{overrule('category')}.",
            )
        marks = amounts.marks | ({self.decimal} if self.decimal else set())
        if len(marks) != 1 and not decimal:
            _refuse_unclear(cells, amounts.unclear & (True if marks else matches(amounts.digits, ",")))
        numbers = amounts.numbers(marks.pop() if len(marks) == 1 else decimal or ".")
        numbers[answers] = [ANSWERS[word] for word in cells.plain.filter(answers).to_pylist()]
        self._check_units(cells, amounts, np.isfinite(numbers) & (numbers != 0))
        return cells.spread(numbers)

    def _check_units(self, cells: Cells, amounts: Amounts, nonzero: np.ndarray) -> None:
        allowed = {self.unit} if re.split(r"\W", self.unit)[-1] in MULTIPLIERS else {self.unit, ""}
        if not self.unit:
            allowed |= set(list(filter(_is_symbol, amounts.unit_counts))[:1]) - {"%"}
        cells.refuse(
            nonzero & ~amounts.in_units(allowed),
            f"is not in the column's unit ({self.unit or 'none'}). Write all its numbers in one unit; if these are "
            f"categories, {overrule('category')}.",
        )


def _refuse_unclear(cells: Cells, unclear: np.ndarray) -> None:
    cells.refuse(
        unclear,
        "has a decimal mark or a thousands mark. Name the decimal mark (--decimal, suite.decimal, or the column type "
        "'number:,' or 'number:.').",
    )
