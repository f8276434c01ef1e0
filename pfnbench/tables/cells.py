"""A column as its distinct spellings, so that each is interpreted once, and messages that point to a cell."""

import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "?", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", "nat", r"\n")
# Missing among numbers or dates, but a fair name for a category.
PLACEHOLDERS = (
    *("na", "-", "--", "–", "—", ".", "..", "none", "missing"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
SAMPLE = 300
Parsed = TypeVar("Parsed")


class TableWarning(UserWarning):
    """A column or a cell was left out, or was read in a way that its owner may not expect."""


def warn(message: str) -> None:
    warnings.warn_explicit(message, TableWarning, "pfnbench", 0, "pfnbench.tables")


@contextmanager
def table_notes(tell: Callable[[str], None]) -> Iterator[None]:
    """Gives each of the block's `TableWarning`s to `tell` once, as a sentence to print or to put in a report."""
    notes: list[str] = []
    with warnings.catch_warnings(action="always", category=TableWarning):
        show = warnings.showwarning

        def collect(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if category is not TableWarning:
                show(message, category, *place)
            elif str(message) not in notes:
                notes.append(str(message))
                tell(str(message))

        warnings.showwarning = collect  # type: ignore[assignment]
        yield


def overrule(column_type: str) -> str:
    """The end of a message: how to name a column's type, in each of the three places where one can."""
    return f"give it the type {column_type!r} (--type, suite.types or column_types)"


def spell(value: Any) -> str:
    """Any value as text. 1 and 1.0 are spelt alike."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return str(value)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    """Which values hold the RE2 pattern."""
    return pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False)


def parts(values: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """The RE2 pattern's named groups in each value; empty where it does not match."""
    found = pc.extract_regex(values, pattern)
    return {field.name: part.fill_null("") for field, part in zip(found.type, found.flatten(), strict=True)}


def _normalised(values: pa.Array, form: Any) -> pa.Array:
    if pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        return values
    return pa.array([unicodedata.normalize(form, value) for value in values.to_pylist()], pa.string())


def _factorize(column: pd.Series) -> tuple[np.ndarray, pa.Array]:
    if pd.api.types.infer_dtype(column) == "string":
        # Arrow is the faster, but takes no half of a surrogate pair, which a Python string may hold.
        with suppress(UnicodeError):
            text = pa.array(column, from_pandas=True)
            encoded = (text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text).dictionary_encode()
            return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.cast(pa.string())
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists and dicts have no hash
        codes, values = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    return codes, pa.array([spell(value).encode(errors="backslashreplace") for value in values], pa.string())


class Cells:
    """One column. Masks and results have an entry for each of `values`, and `spread` takes them back to the rows."""

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self._parsed: dict[Callable[[Cells], Any], Any] = {}

    def parsed(self, parser: Callable[["Cells"], Parsed]) -> Parsed:
        """`parser(self)`, worked out once, since fitting a column and reading it need the same."""
        if parser not in self._parsed:
            self._parsed[parser] = parser(self)
        return self._parsed[parser]

    @cached_property
    def content(self) -> str:
        """What the cells are before any text is parsed: number, date, duration, or text for everything else."""
        column = self.column
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.categories
        inferred = pd.api.types.infer_dtype(column)
        if inferred == "complex":
            raise ValueError(f"Complex data not supported (column {self.column.name!r}).")
        if inferred in ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"):
            return "number"
        if inferred in ("datetime64", "datetime", "date", "period"):
            return "date"
        return "duration" if inferred in ("timedelta64", "timedelta") else "text"

    @cached_property
    def _factors(self) -> tuple[np.ndarray, pa.Array]:
        return _factorize(self.column)

    @property
    def codes(self) -> np.ndarray:
        """Each row's place among `values`; -1 for a cell without a value."""
        return self._factors[0]

    @cached_property
    def values(self) -> pa.Array:
        """The distinct cells as written, without the space around them."""
        return _normalised(pc.utf8_trim(self._factors[1], " \t\r\n\0\u00a0\u200b\u3000\ufeff"), "NFC")

    @cached_property
    def plain(self) -> pa.Array:
        """`values` in lower case, with full-width digits, no-break spaces and the like made ordinary."""
        return pc.utf8_lower(_normalised(self.values, "NFKC"))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    @cached_property
    def present(self) -> np.ndarray:
        """Which values are not a word for missing."""
        return ~self.among(MISSING)

    @cached_property
    def filled(self) -> np.ndarray:
        """Which values should be a number or a date, if the column holds those."""
        return self.present & ~self.among(PLACEHOLDERS)

    @cached_property
    def sample(self) -> "Cells":
        """Some of the filled values, to rule out a type without parsing them all."""
        filled = np.flatnonzero(self.filled)
        if len(filled) == len(self.values) <= SAMPLE:
            return self
        return Cells(self.values.take(filled[:: 1 + len(filled) // SAMPLE]).to_pandas())

    def among(self, words: Collection[str]) -> np.ndarray:
        return pc.is_in(self.plain, pa.array(list(words), pa.string())).to_numpy(zero_copy_only=False)

    def spread(self, results: np.ndarray, missing: Any = np.nan) -> np.ndarray:
        return np.append(results, missing)[self.codes]

    def name_first(self, chosen: np.ndarray) -> str:
        """The column, the line or row, and the value of the first chosen cell."""
        row, index = self.spread(chosen, False).argmax(), self.column.index
        value = self.values[self.codes[row]].as_py()
        return f"Column {self.column.name!r}, {index.name or 'row'} {index[row]}: {value[:60]!r}"

    def refuse(self, chosen: np.ndarray, problem: str) -> None:
        if chosen.any():
            raise ValueError(f"{self.name_first(chosen)} {problem}")


def only_strays(good: np.ndarray, stray: np.ndarray) -> bool:
    """Whether the values that fail to parse are few enough to be slips in a column of the others' type."""
    return good.sum() > stray.sum() and (stray.sum() <= 5 or good.sum() >= 9 * stray.sum())
