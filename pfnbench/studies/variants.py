"""Backbones and attention rules on real tables."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pfnbench.models.storage import FILE_NAME, read_record
from pfnbench.report import figures
from pfnbench.report.build import comparisons, evaluation_sections
from pfnbench.report.document import Picture, Section, Table
from pfnbench.report.statistics import HEADLINE, wilcoxon
from pfnbench.studies.runner import Study, labelled


def train_variants(study: Study) -> dict[str, Path]:
    return study.train_all(
        {
            f"{backbone} {attention}": {"model": backbone, "model.attention": attention, **study.settings.row_model}
            for backbone, attention in study.settings.variants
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


def run(study: Study) -> list[Section]:
    settings, runs = study.settings, train_variants(study)
    methods, sections = [*labelled(runs), *settings.baselines], [training_section(runs)]
    reuse = Path(settings.reuse) if settings.reuse else None
    if "default" in settings.parts:
        cells = study.evaluate("benchmark", methods, settings.tables, reuse=reuse)
        caption = "Each rule against VA on the same backbone: normalised AUC or RMSE, and tables won and lost."
        if len(pairs := against_va(cells)):
            sections.insert(0, Section("Attention rules", [Table("against_va", caption, pairs, True)]))
        sections += evaluation_sections(cells, prefix="default_")
    if "tuned" in settings.parts:
        cells = study.evaluate("benchmark", methods, settings.tables, settings.tuning, reuse=reuse)
        sections += evaluation_sections(cells, prefix="tuned_")
    return sections
