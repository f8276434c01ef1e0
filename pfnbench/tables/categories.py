"""Categories, whose levels are matched by value however they are spelt, and free text."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from pfnbench.tables.cells import Cells, spell, warn
from pfnbench.tables.numbers import ANSWERS

# Scripts without spaces count each character as a word.
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_]+")
FEW_LEVELS = 12
TWO_LETTER_ANSWERS = ({"y", "n"}, {"t", "f"}, {"m", "f"}, {"no", "ok"}, {"no", "si"})


def _tidy(value: str) -> str:
    """One spelling for 3 and 3.0, and for the forms that Unicode and spacing give a word."""
    return re.sub(
        r"^(-?\d+)[.,]0{1,2}$|^(-?\d+)\.0{4,}$", r"\1\2", " ".join(unicodedata.normalize("NFKC", value).split())
    )


def _caseless(value: str) -> str:
    value = re.sub(r"(?<=[^\W\d]{2})\.$", "", _tidy(value).casefold())
    return {"true": "1", "false": "0"}.get(value, value)


def _loose(value: str) -> str:
    """Also 03 and 3, 2.50 and 2,5, yes and 1, and a date with and without its midnight."""
    value = _caseless(value).removesuffix(" 00:00:00").rstrip(".")
    if re.fullmatch(r"[+-]?\d{1,15}(?:[.,]\d+)?", value):
        return spell(float(value.replace(",", ".")))
    return str(ANSWERS.get(value, value))


def _spelling_rule(values: Sequence[str]) -> Callable[[str], str]:
    """What makes two of a column's spellings one level."""
    caseless = set(map(_caseless, values))
    if caseless <= {*ANSWERS, "0", "1"}:
        return _loose
    # In short codes, such as the genotypes AA, Aa and aa, the case is the content.
    codes = all(len(value) <= 2 for value in map(_tidy, values)) and caseless not in TWO_LETTER_ANSWERS
    return _tidy if codes else _caseless


def _places(keys: Iterable[str]) -> dict[str, int]:
    """Each key's place; -1 for one that several levels share."""
    places: dict[str, int] = {}
    for place, key in enumerate(keys):
        places[key] = -1 if key in places else place
    return places


@dataclass(frozen=True)
class Category:
    """One of `levels`. Ordered levels count as a quantity, by their rank."""

    levels: tuple[str, ...]
    ordered: bool = False
    type: ClassVar[str] = "category"

    @classmethod
    def fit(cls, cells: Cells, named: bool = False) -> "Category":
        """In a column that the user `named` a category, only an empty cell is missing."""
        if isinstance(cells.column.dtype, pd.CategoricalDtype):
            if cells.column.dtype.ordered and not named:
                return cls(tuple(dict.fromkeys(spell(level).strip() for level in cells.column.cat.categories)), True)
            return cls(tuple(sorted(set(cells.values.to_pylist()) - {""})))
        present = ~cells.among([""]) if named else cells.present
        values = cells.values.filter(present).to_pylist()
        rule, spellings = _spelling_rule(values), defaultdict(list)
        for value, count in zip(values, cells.counts[present], strict=True):
            spellings[rule(value)].append((len(value), -count, value))
        # A level is labelled by its shortest spelling, and among those by the commonest.
        return cls(tuple(sorted(min(rivals)[-1] for rivals in spellings.values())))

    def describe(self) -> str:
        if self.ordered:
            return " < ".join(self.levels if len(self.levels) < 5 else (self.levels[0], "…", self.levels[-1]))
        return f"{len(self.levels):,} level{'s' * (len(self.levels) != 1)}"

    def places(self, cells: Cells) -> np.ndarray:
        """Each distinct value's level, or -1. A spelling goes to the level that it matches most closely."""
        values = cells.values.to_numpy(zero_copy_only=False)
        places = pd.Index(self.levels, dtype=object).get_indexer(values)
        for rule in (_tidy, _caseless, _loose):
            if len(unknown := np.flatnonzero((places < 0) & cells.present)):
                known = _places(map(rule, self.levels))
                places[unknown] = [known.get(rule(value), -1) for value in values[unknown]]
        return places

    def read(self, cells: Cells, decimal: str | None = None) -> pd.Categorical:
        """A value that is none of the levels is missing."""
        places = self.places(cells)
        unknown = (places < 0) & cells.filled
        # Among many levels, some new ones are to be expected.
        tolerated = 0.5 if len(self.levels) > FEW_LEVELS else 0.05
        if cells.counts[unknown].sum() > tolerated * cells.counts[unknown | (places >= 0)].sum():
            warn(
                f"{cells.name_first(unknown)} is not among the training table's values, such as "
                f"{', '.join(map(repr, self.levels[:3]))}. {cells.counts[unknown].sum():,} of {len(cells.column):,} "
                "cells are unknown in this way, and count as missing."
            )
        return pd.Categorical.from_codes(cells.spread(places, -1), pd.Index(self.levels, dtype=object), self.ordered)


def holds_words(cells: Cells) -> bool:
    """Whether a column's values are too many to be only levels, and share words that set some apart from others."""
    distinct, rows = cells.filled.sum(), cells.counts[cells.filled].sum()
    if distinct < 20 or distinct < min(rows / 5, 1000):
        return False
    texts = [set(filter(str.isalpha, WORD.findall(text))) for text in cells.sample.plain.to_pylist()]
    shared = {
        word for word, count in Counter(word for text in texts for word in text).items() if 2 < count < len(texts)
    }
    return sum(bool(text & shared) for text in texts) >= 0.03 * len(texts)


@dataclass(frozen=True)
class Text:
    """Free text, which stays as it is until the encoder turns its character n-grams into numbers."""

    type: ClassVar[str] = "text"

    def describe(self) -> str:
        return ""

    def read(self, cells: Cells, decimal: str | None = None) -> np.ndarray:
        values = cells.values.to_numpy(zero_copy_only=False)
        return cells.spread(np.where(cells.present, values, np.array(None)), None)
