"""Who is compared, and under which name.

| column | meaning |
|---|---|
| `method` | the name under which cells were stored: a baseline, a shipped model or one training run |
| `run` | a method at one tuning budget |
| `group` | the method, or the settings that it shares with other runs, whose seeds are then its repeats |
| `name` | the group's label |
| `entry` | a name at one budget: a row of the report's tables |
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from pfnbench.report.failures import with_floors
from pfnbench.scoring import BUILT_IN, Metric

OPTIONAL_NUMBERS = ["fit_s", "predict_s", "tune_s", "candidates", "seed", "classes"]
DEFAULTS = {"repeat": 0, "suite": "", "level_name": "", "archived": "", "published_folds": ""}


def _budgets(scores: pd.DataFrame) -> pd.Series:
    """What follows a name: nothing, ` (30 s)` or ` (30 s, archived)`."""

    def describe(seconds: float, candidates: int, archived: str) -> str:
        tuning = f"{candidates:g} candidates" if candidates else f"{seconds:g} s" if seconds else ""
        remarks = ", ".join(filter(None, [tuning, "archived" if archived else ""]))
        return f" ({remarks})" if remarks else ""

    facts = zip(scores["budget_s"], scores["candidate_limit"], scores["archived"], strict=True)
    return pd.Series([describe(*own) for own in facts], scores.index, object)


def with_entries(scores: pd.DataFrame, metrics: Sequence[Metric] = ()) -> pd.DataFrame:
    """Adds the names above, `failed`, and `seconds` in all. `metrics` are those in use beyond the built-in ones."""
    in_use = BUILT_IN | {metric.name: metric for metric in metrics}
    scores = scores.reindex(columns=scores.columns.union([*in_use, *OPTIONAL_NUMBERS, *DEFAULTS], sort=False))
    scores = scores.assign(
        **{name: scores[name].where(scores[name].notna(), value) for name, value in DEFAULTS.items()}
    )
    budgets, unsupported = _budgets(scores), scores["status"].str.startswith("unsupported")
    cells = scores.assign(
        budget=budgets,
        run=scores["method"] + budgets,
        group=scores["method"],
        name=scores["method"],
        entry=scores["method"] + budgets,
        unsupported=unsupported,
        failed=(scores["status"] != "ok") & ~unsupported,
        seconds=scores["fit_s"] + scores["predict_s"] + scores["tune_s"].fillna(0),
    )
    return with_floors(cells, in_use.values())


def setting_columns(columns: Iterable[str]) -> list[str]:
    """A metric's own settings, such as `coverage(level=0.5)`, can hold a dot too."""
    return [name for name in columns if name == "prior" or ("." in name and "(" not in name)]


def resolve_setting(name: str, columns: pd.Index) -> str:
    """`attention` stands for `model.attention`, and `features` for `prior.features`."""
    settings = setting_columns(columns)
    matches = [column for column in settings if column.endswith(f".{name}")]
    if not matches and name in (*settings, "seed", "weights") and name in columns:
        return name
    if len(matches) != 1:
        choices = (
            f"Choose from: {', '.join(matches or settings)}." if settings else "These scores hold no trained runs."
        )
        raise ValueError(f"{name!r} is {'ambiguous' if matches else 'not a setting of these runs'}. {choices}")
    return matches[0]


def show_setting(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.10g}" if isinstance(value, float) else str(value)


def differing_settings(runs: pd.DataFrame) -> list[str]:
    """Just enough settings to tell the runs apart, seeds aside. Names, such as a backbone's, go before numbers."""
    shown = runs[setting_columns(runs.columns)].map(show_setting)
    chosen: list[str] = []
    groups = 1
    for column in sorted(shown, key=lambda name: pd.api.types.is_numeric_dtype(runs[name])):
        if (more := len(shown[[*chosen, column]].drop_duplicates())) > groups:
            chosen, groups = [*chosen, column], more
    return chosen


def _names_from_settings(settings: pd.DataFrame, taken: set[str]) -> pd.Series:
    """`cnn, dva, lr=0.01`. A word stands alone, unless another method or another setting has that word too."""
    words = settings.map(lambda value: value if isinstance(value, str) and value[:1].isalpha() else None)
    counts = pd.Series([word for column in words for word in words[column].dropna().unique()]).value_counts()
    alone = set(counts.index[counts == 1]) - taken - {"True", "False"}
    last_parts = [column.rpartition(".")[2] for column in settings]
    titles = [
        part if last_parts.count(part) == 1 else column for part, column in zip(last_parts, settings, strict=True)
    ]

    def name(values: Iterable[Any]) -> str:
        texts = zip(titles, map(show_setting, values), strict=True)
        return ", ".join(text if text in alone else f"{title}={text}" for title, text in texts if text)

    return pd.Series([name(values) for values in settings.to_numpy(object)], settings.index, object)


def _groups(methods: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Each method's group. `methods` has a row for each, with its settings."""
    groups = methods.index.to_series()
    chosen = pd.Series(False, methods.index)
    if columns:
        # Imported here, since it brings torch. A shipped model is a rival, not a repeat of the user's runs.
        from pfnbench.models.storage import shipped_models

        chosen = methods[list(columns)].notna().any(axis=1) & ~groups.isin(shipped_models())
        groups[chosen] = _names_from_settings(methods.loc[chosen, list(columns)], set(groups[~chosen]))
    jobs = methods[
        ~chosen & methods["seed"].notna() & np.array([PurePath(name).name.isdigit() for name in methods.index])
    ]
    sweeps = jobs.groupby(lambda method: str(PurePath(method).parent))
    for sweep, runs in sweeps:
        names = _names_from_settings(runs[differing_settings(runs)], set(groups.drop(runs.index)))
        groups[runs.index] = [f"{sweep}: {name}" if name and len(sweeps) > 1 else name or sweep for name in names]
    return groups


def with_groups(cells: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Runs that share these settings become one entry. So do a sweep's other runs, where only their seeds differ."""
    groups = cells["method"].map(_groups(cells.drop_duplicates("method").set_index("method"), columns))
    return cells.assign(group=groups, name=groups, entry=groups + cells["budget"])


def with_labels(cells: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """A label replaces the name of a group at all its budgets, or that of one entry."""
    if unknown := sorted(set(labels) - {*cells["group"], *cells["entry"]}):
        raise ValueError(f"There is no {unknown[0]!r} to label. The methods are {_listed(cells['entry'])}.")
    names = cells["group"].map(labels).fillna(cells["group"])
    entries = cells["entry"].map(labels).fillna(names + cells["budget"])
    clashes = cells["entry"].groupby(entries).nunique().loc[lambda counts: counts > 1]
    if len(clashes):
        raise ValueError(f"Two methods would be labelled {clashes.index[0]!r}.")
    return cells.assign(name=names, entry=entries)


def _listed(names: pd.Series) -> str:
    return ", ".join(map(repr, names.unique()))


def find_entries(cells: pd.DataFrame, wanted: str) -> list[str]:
    """The entries that a user's word stands for: a method, a group or a label, at one budget or at all."""
    names = cells[["entry", "name", "group", "method", "budget"]].drop_duplicates()
    spellings = [names[column] for column in ("entry", "name", "group", "method")] + [names["group"] + names["budget"]]
    matches = np.any([own.str.replace(" ", "") == wanted.replace(" ", "") for own in spellings], axis=0)
    if not matches.any():
        raise ValueError(f"There is no method {wanted!r}. The methods are {_listed(names['entry'])}.")
    return list(names["entry"][matches].unique())


def find_entry(cells: pd.DataFrame, wanted: str) -> str:
    """Without a budget, a method that has several stands for its defaults."""
    entries = find_entries(cells, wanted)
    untuned = cells.loc[cells["entry"].isin(entries) & (cells["budget"] == ""), "entry"].unique()
    if len(entries) > 1 and len(untuned) != 1:
        raise ValueError(f"{wanted!r} could be any of {', '.join(map(repr, entries))}.")
    return entries[0] if len(entries) == 1 else untuned[0]
