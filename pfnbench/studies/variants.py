"""Backbones and attention rules of the two-stream PFN on real tables, with the same prior and the same compute."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pfnbench.models.storage import FILE_NAME, read_record
from pfnbench.report import figures
from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Picture, Section, Table
from pfnbench.report.entries import with_groups
from pfnbench.report.robustness import changes_under_damage
from pfnbench.report.statistics import HEADLINE, comparisons
from pfnbench.report.uncertainty import estimate, holm
from pfnbench.studies.study import Scores, Study, labelled

P_VALUE = "p (Holm)"
# A contrast is the mean score of some entries less that of others.
Contrasts = Mapping[tuple[str, str], tuple[Sequence[str], Sequence[str]]]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    """`runs` go by label, such as `cnn dva/0` for the first seed, and `scores` by part."""

    runs: dict[str, Path]
    scores: dict[str, Scores]


def _variants(settings: Any) -> dict[str, dict[str, Any]]:
    return {
        f"{backbone} {rule}": {**settings.network, "model.backbone": backbone, "model.attention": rule}
        for backbone in settings.backbones
        for rule in settings.rules
    }


def _stored_baselines(part: Any) -> dict[str, Any]:
    """The settings that take the baselines' cells from an earlier evaluation, if it is there."""
    if part.stored and Path(part.stored.reuse).exists():
        return {**part.stored, "archived": list(part.baselines)}
    if part.stored:
        log.info("There is no %s to take the baselines' cells from, so they will run.", part.stored.reuse)
    return {}


def plan(study: Study) -> Planned:
    """Seed by seed, so that a run with fewer `seeds` is the first part of the whole study."""
    settings = study.settings
    models = {(name, seed): values for seed in settings.seeds for name, values in _variants(settings).items()}
    models |= {(name, settings.seeds[0]): values for name, values in (settings.other_models or {}).items()}
    runs = study.train({f"{name}/{seed}": {**values, "seed": seed} for (name, seed), values in models.items()})
    scores = {}
    for name in study.parts("tuned", "damaged"):
        part = settings[name]
        methods = [*labelled(runs), *settings.shipped, *part.baselines]
        scores[name] = study.evaluate(name, methods, settings.tables, part.settings, _stored_baselines(part))
    return Planned(runs, scores)


def effects(backbones: Sequence[str], rules: Sequence[str]) -> Contrasts:
    """Each rule against the first, overall and on each backbone; and each backbone against the first."""

    def named(some_backbones: Sequence[str], some_rules: Sequence[str]) -> list[str]:
        return [f"{backbone} {rule}" for backbone in some_backbones for rule in some_rules]

    groups = {"all backbones": backbones} | {backbone: [backbone] for backbone in backbones if len(backbones) > 1}
    of_rules = {
        (f"{rule} - {rules[0]}", name): (named(group, [rule]), named(group, rules[:1]))
        for rule in rules[1:]
        for name, group in groups.items()
    }
    of_backbones = {
        (f"{backbone} - {backbones[0]}", "all rules"): (named([backbone], rules), named(backbones[:1], rules))
        for backbone in backbones[1:]
    }
    return of_rules | of_backbones


def _mean_by_seed(scores: pd.DataFrame, entries: Sequence[str]) -> pd.DataFrame:
    """From tables × (entry, seed) to tables × seeds."""
    return scores[list(entries)].T.groupby(level=1).mean().T


def contrast_table(scores: Mapping[Any, pd.DataFrame], contrasts: Contrasts, names: Sequence[str]) -> pd.DataFrame:
    """Differences within each of `scores`, which are tables × (entry, seed). `names` label both mappings' keys.

    They are paired by table, with intervals over both tables and seeds.
    """
    parts = {}
    for part, own in scores.items():
        rows = {}
        for key, sides in contrasts.items():
            if {*sides[0], *sides[1]} <= set(own.columns.unique(0)):
                first, second = (_mean_by_seed(own, side) for side in sides)
                lead, gaps = estimate(first, second), (first.mean(axis=1) - second.mean(axis=1)).round(9)
                rows[key] = {"difference": lead.mean, "95% low": lead.low, "95% high": lead.high}
                rows[key] |= {"wins": (gaps > 0).sum(), "losses": (gaps < 0).sum(), P_VALUE: lead.p}
        if rows:
            table = pd.DataFrame.from_dict(rows, "index")
            parts[part] = table.assign(**{P_VALUE: holm(table[P_VALUE])})
    return pd.concat(parts).rename_axis(index=list(names)) if parts else pd.DataFrame()


def _without_other_models(settings: Any, cells: pd.DataFrame) -> pd.DataFrame:
    """Those may take only the narrower tables, and would limit every comparison to them."""
    return cells[~cells["name"].isin(list(settings.other_models or {}))]


def contrast_sections(settings: Any, cells: pd.DataFrame) -> list[Section]:
    cells = _without_other_models(settings, cells)
    scores = {comparison.kind: comparison.normalised_seeds for comparison in comparisons(cells)}
    paired = contrast_table(scores, effects(settings.backbones, settings.rules), ["kind", "effect", "over"])
    # An entry's name may carry a remark, as in "catboost (archived)".
    defaults = cells.loc[cells["method"].isin(list(settings.rivals)) & (cells["budget_s"] == 0), "entry"].unique()
    rivals = {(name, rival): ([name], [rival]) for rival in defaults for name in _variants(settings)}
    leads = contrast_table(scores, rivals, ["kind", "variant", "baseline"])
    how = "in normalised AUC or RMSE, paired by table. Intervals cover tables and seeds. Wins and losses count tables."
    tables = {
        "Attention and backbone": ("effects", f"The effect of each choice, {how}", paired),
        "Against baselines": ("against_baselines", f"Each variant's lead, {how}", leads),
    }
    return [
        Section(title, [Table(name, caption, frame, True, formats={P_VALUE: "p"})])
        for title, (name, caption, frame) in tables.items()
        if len(frame)
    ]


def damage_section(settings: Any, cells: pd.DataFrame) -> Section:
    changes = changes_under_damage(_without_other_models(settings, cells))
    named = {(kind, f"{perturbation} {level:g}"): own for (kind, perturbation, level), own in changes.items()}
    frame = contrast_table(named, effects(settings.backbones, settings.rules), ["kind", "damage", "effect", "over"])
    caption = (
        "The effect of each choice on the change in AUC or R² from the clean table, paired by table. Below zero, the "
        "first choice loses more than the second."
    )
    table = Table("damage_effects", caption, frame, formats={P_VALUE: "p"})
    return Section("Attention and backbone under damage", [table] if len(frame) else [])


def training_section(runs: Mapping[str, Path]) -> Section:
    frames = []
    for label, run in runs.items():
        weights = read_record(run / FILE_NAME)["training"]["weights"]
        frames.append(pd.read_csv(run / "curve.csv").assign(model=label.rpartition("/")[0], weights=weights))
    points = pd.concat(frames).rename_axis("point").groupby(["model", "point"], sort=False).mean()
    losses = {f"{kind}_nll": f"{kind} NLL" for kind in HEADLINE if f"{kind}_nll" in points}
    points = points.assign(minutes=points["cpu_seconds"] / 60)
    columns = {"weights": "weights", "tables": "tables seen", "minutes": "CPU-minutes"} | losses
    last = points.groupby("model", sort=False).last()[list(columns)].rename(columns=columns)
    panels = {
        title: {model: curve.set_index("minutes")[loss] for model, curve in points.groupby("model", sort=False)}
        for loss, title in losses.items()
    }
    caption = "Each model's size and cost, and its last loss on held-out tables of its prior: means over seeds."
    figure = figures.curves(panels, "CPU-minutes", "validation NLL")
    of_curves = "Validation curves: means over seeds. Models of different priors are validated on different tables."
    return Section("Training", [Table("training", caption, last), Picture("training", of_curves, figure)])


def sections(study: Study, planned: Planned) -> list[Section]:
    cells = {name: with_groups(scores.cells, []) for name, scores in planned.scores.items()}
    contrasts = contrast_sections(study.settings, cells["tuned"]) if "tuned" in cells else []
    contrasts += [damage_section(study.settings, cells["damaged"])] if "damaged" in cells else []
    standard = [part for name, own in cells.items() for part in evaluation_sections(own, prefix=f"{name}_")]
    return [*contrasts, training_section(planned.runs), *standard]
