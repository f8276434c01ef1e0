"""The numeric columns that dates and free text turn into."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, stats
from sklearn.feature_extraction.text import CountVectorizer

from pfnbench.tables.categories import Category
from pfnbench.tables.cells import Cells

DAY = np.timedelta64(1, "D")
MAX_TOPICS = 4
ROWS_PER_TOPIC = 25
MAX_KEYWORDS = 8
# The chance that a column of text which says nothing about the target still gives a keyword.
FALSE_KEYWORD_RATE = 0.01
MAX_FITTED_TEXTS = 5000
MAX_NGRAMS = 20_000


def days(dates: np.ndarray) -> np.ndarray:
    """Since 1970, which began on a Thursday."""
    return (dates - np.datetime64(0, "us")) / DAY


def _month(dates: np.ndarray) -> np.ndarray:
    """From 0 to 12, with the day as the fraction, so that a date has the same value in every year."""
    month = dates.astype("datetime64[M]")
    return (month - np.datetime64(0, "M")) / np.timedelta64(1, "M") % 12 + np.floor((dates - month) / DAY) / 31


CALENDAR: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "trend": days,
    "hour": lambda dates: (dates - dates.astype("datetime64[D]")) / DAY * 24,
    "weekday": lambda dates: (np.floor(days(dates)) + 3) % 7,
    "time of year": _month,
}


@dataclass(frozen=True)
class Calendar:
    """The trend, and each cycle that the training dates vary in and go round more than once."""

    names: tuple[str, ...]

    @classmethod
    def fit(cls, dates: np.ndarray) -> "Calendar":
        dates = pd.unique(dates[~np.isnat(dates)])
        span = np.ptp(days(dates)) if len(dates) else 0
        # The weekday of a monthly series is an accident.
        firsts, lasts = (
            (dates + shift).astype("datetime64[M]") == (dates + shift).astype("datetime64[D]")
            for shift in (0 * DAY, DAY)
        )
        periods = {"hour": 1, "weekday": np.inf if firsts.all() or lasts.all() else 7, "time of year": 366}
        cycles = [name for name, period in periods.items() if span > period and np.ptp(CALENDAR[name](dates)) > 0.04]
        return cls(("trend", *cycles))

    def __call__(self, dates: np.ndarray) -> np.ndarray:
        return np.column_stack([CALENDAR[name](dates) for name in self.names])


def _count_words(texts: pa.Array) -> tuple[sparse.csr_array, list[str]]:
    """[texts, distinct words], and those words. Long numbers, which would each be a word of their own, are all one."""
    split = pc.utf8_split_whitespace(texts)
    written = split.values.dictionary_encode()
    words = pc.replace_substring_regex(written.dictionary, r"\d{4,}", "0000").dictionary_encode()
    columns = words.indices.to_numpy()[written.indices.to_numpy()]
    shape = (len(texts), len(words.dictionary))
    return sparse.csr_array(
        (np.ones(len(columns)), columns, split.offsets.to_numpy()), shape
    ), words.dictionary.to_pylist()


def _keywords(present: sparse.csc_array, y: np.ndarray) -> list[int]:
    """Forward selection: the n-gram that explains most of what is left of y, while chance cannot account for it."""
    ranks = stats.rankdata(y.reshape(len(y), -1), axis=0) if y.dtype.kind == "f" else pd.get_dummies(y.ravel())
    targets, rows = np.asarray(ranks, float), len(y)
    counts = present.sum(0)
    threshold = stats.chi2.isf(FALSE_KEYWORD_RATE / len(counts) / targets.shape[1], 1)
    chosen: list[int] = []
    for _ in range(MAX_KEYWORDS):
        design = np.c_[np.ones(rows), present[:, chosen].toarray()]
        residual = targets - design @ np.linalg.lstsq(design, targets)[0]
        residual /= np.maximum(residual.std(0), 1e-6)
        # Rows times the squared correlation, which is chi-squared if the n-gram is unrelated.
        score = np.square(present.T @ residual).max(1) / (counts * (1 - counts / rows)) * (counts >= 5)
        if score.max() < threshold:
            break
        chosen.append(int(score.round(6).argmax()))
    return chosen


def _cutter(ngrams: tuple[str, ...] | None = None) -> CountVectorizer:
    return CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), binary=True, vocabulary=ngrams, dtype=float)


def _useful_ngrams(words: sparse.csr_array, vocabulary: list[str]) -> tuple[tuple[str, ...], sparse.csr_array]:
    """The n-grams that some texts hold and others lack, and their counts [texts, n-grams]."""
    cutter = _cutter()
    counts = words @ sparse.csr_array(cutter.fit_transform(vocabulary))
    names, holders = cutter.get_feature_names_out(), (counts > 0).sum(0)
    useful = np.flatnonzero((holders > 1) & (holders < words.shape[0]))
    useful = useful[np.argsort(-holders[useful], kind="stable")[:MAX_NGRAMS]]
    # Of n-grams that tie as keywords the first is taken, and the longest is least likely to occur in other words.
    useful = useful[np.argsort([-len(name) for name in names[useful]], kind="stable")]
    return tuple(names[useful]), counts[:, useful]


@dataclass(frozen=True, eq=False)
class TextFeatures:
    """Free text by the character n-grams of its words.

    A keyword column says whether the text holds an n-gram that the training target depends on. A topic column is a
    leading singular vector of the n-gram counts (latent semantic analysis). Where most texts recur, a last column
    says which of those `levels` it is. An n-gram never crosses a word, so each distinct word is cut up only once.
    """

    ngrams: tuple[str, ...]
    keywords: tuple[int, ...]
    topics: np.ndarray  # [n-grams, topics]
    levels: Category | None

    @classmethod
    def fit(cls, cells: Cells, y: np.ndarray | None) -> "TextFeatures":
        counts = cells.counts[cells.present]
        levels = Category.fit(cells) if 2 * counts[counts > 1].sum() > counts.sum() else None
        rows = np.flatnonzero(cells.spread(cells.present, False))
        rows = np.sort(np.random.default_rng(0).choice(rows, min(len(rows), MAX_FITTED_TEXTS), replace=False))
        words, vocabulary = _count_words(cells.plain.take(cells.codes[rows]))
        ngrams, held = _useful_ngrams(words, vocabulary)
        size = min(MAX_TOPICS, 1 + len(rows) // ROWS_PER_TOPIC, min(held.shape) - 1)
        if size < 1:
            return cls((), (), np.zeros((0, 1)), levels)
        from sklearn.decomposition import TruncatedSVD  # slow to import, and most tables have no text

        svd = TruncatedSVD(size, random_state=0).fit(held / np.sqrt(words.sum(1))[:, None])
        topics = svd.components_[svd.singular_values_ > 1e-6 * svd.singular_values_[0]].T
        keywords = [] if y is None else _keywords((held > 0).astype(float).tocsc(), y[rows])
        return cls(ngrams, tuple(keywords), topics, levels)

    @property
    def names(self) -> tuple[str, ...]:
        keywords = (f"holds {self.ngrams[place]!r}" for place in self.keywords)
        topics = (f"topic {topic}" for topic in range(self.topics.shape[1]))
        return (*keywords, *topics, *["level"] * bool(self.levels))

    def __call__(self, cells: Cells) -> np.ndarray:
        # A row for each distinct text, and a last one for the cells without a value.
        features = np.full((len(cells.values) + 1, len(self.names)), np.nan)
        present = np.flatnonzero(cells.present)
        if self.ngrams and len(present):
            words, vocabulary = _count_words(cells.plain.take(present))
            ngrams = _cutter(self.ngrams).transform(vocabulary)
            keywords = words @ ngrams[:, list(self.keywords)].toarray() > 0
            topics = words @ (ngrams @ self.topics) / np.sqrt(words.sum(1))[:, None]
            features[present, : keywords.shape[1] + topics.shape[1]] = np.c_[keywords, topics]
        if self.levels:
            places = self.levels.places(cells)
            features[:-1, -1] = np.where(places < 0, np.nan, places)
        return features[cells.codes]
