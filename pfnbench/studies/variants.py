"""Backbones and attention rules on real tables."""

import logging
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pfnbench.models.storage import FILE_NAME, read_record
from pfnbench.report import figures
from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Picture, Section, Table
from pfnbench.report.statistics import HEADLINE, comparisons
from pfnbench.report.uncertainty import wilcoxon
from pfnbench.studies.study import Scores, Study, labelled

log = logging.getLogger(__name__)


def train_variants(study: Study) -> dict[str, Path]:
    settings = study.settings
    by_rule = settings.get("by_rule", {})
    return study.train(
        {
            f"{backbone} {rule}": {
                "model": backbone,
                "model.attention": rule,
                **settings.row_model,
                **by_rule.get(rule, {}),
            }
            for backbone, rule in settings.variants
        }
    )


def training_section(runs: Mapping[str, Path]) -> Section:
    curves = {name: pd.read_csv(run / "curve.csv") for name, run in runs.items()}
    kinds = [kind for kind in HEADLINE if all(f"{kind}_nll" in curve for curve in curves.values())]
    rows = {
        name: {
            "weights": read_record(runs[name] / FILE_NAME)["training"]["weights"],
            "tables seen": curve["tables"].iloc[-1],
            "CPU-minutes": curve["cpu_seconds"].iloc[-1] / 60,
            **{f"{kind} NLL": curve[f"{kind}_nll"].iloc[-1] for kind in kinds},
        }
        for name, curve in curves.items()
    }
    panels = {
        kind: {name: curve.set_index(curve["cpu_seconds"] / 60)[f"{kind}_nll"] for name, curve in curves.items()}
        for kind in kinds
    }
    caption = "Each run's size and cost, and its last loss on the same held-out tables of the prior."
    table = Table("training", caption, pd.DataFrame.from_dict(rows, "index").rename_axis("variant"))
    figure = figures.curves(panels, "CPU-minutes", "validation NLL")
    return Section("Training", [table, Picture("training", "Validation curves, one seed each.", figure)])


def against_va(cells: pd.DataFrame) -> pd.DataFrame:
    """Each other attention rule against VA on the same backbone."""
    rows = {}
    for comparison in comparisons(cells):
        scores = comparison.normalised
        for entry in sorted(scores):
            backbone, _, attention = entry.partition(" ")
            if attention != "va" and (rival := f"{backbone} va") in scores:
                gaps = scores[entry] - scores[rival]
                rows[comparison.kind, entry] = {
                    "score": scores[entry].mean(),
                    "with VA": scores[rival].mean(),
                    "wins": (gaps > 0).sum(),
                    "losses": (gaps < 0).sum(),
                    "p": wilcoxon(scores[entry], scores[rival]),
                }
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["kind", "variant"]) if rows else pd.DataFrame()


def plan(study: Study) -> tuple[dict[str, Path], dict[str, Scores]]:
    settings, runs = study.settings, train_variants(study)
    methods, parts = [*labelled(runs), *settings.baselines], {"default": {}, "tuned": settings.tuning}
    lent = {"reuse": settings.reuse} if settings.reuse and Path(settings.reuse).exists() else {}
    if settings.reuse and not lent:
        log.info("There is no %s to take the baselines' cells from, so they will run.", settings.reuse)
    chosen = study.parts(*parts)
    return runs, {name: study.evaluate("benchmark", methods, settings.tables, parts[name], lent) for name in chosen}


def sections(study: Study, planned: tuple[dict[str, Path], dict[str, Scores]]) -> list[Section]:
    runs, scores = planned
    found = [training_section(runs)]
    if "default" in scores and len(pairs := against_va(scores["default"].cells)):
        caption = "Each rule against VA on the same backbone: normalised AUC or RMSE, and tables won and lost."
        found.insert(0, Section("Attention rules", [Table("against_va", caption, pairs, True)]))
    return found + [part for name, own in scores.items() for part in evaluation_sections(own.cells, prefix=f"{name}_")]
