"""Uninformative features, outliers, and dropped rows and features."""

from pathlib import Path

from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section
from pfnbench.report.robustness import robustness
from pfnbench.report.statistics import HEADLINE
from pfnbench.studies.study import Scores, Study, labelled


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


def plan(study: Study) -> tuple[Scores, Scores]:
    settings = study.settings
    methods = [*settings.methods, *labelled(train_variants(study))]
    scores = study.evaluate("methods", methods, settings.tables, settings.levels)
    clean = {**settings.control, "prior.irrelevant": 0, "prior.outliers": 0}
    runs = study.train({"corrupted": settings.control, "clean": clean})
    controls = {"prior with corruptions": runs["corrupted"], "prior without": runs["clean"]}
    return scores, study.evaluate("control", labelled(controls), settings.tables, settings.levels)


def sections(study: Study, planned: tuple[Scores, Scores]) -> list[Section]:
    cells, control = (scores.cells for scores in planned)
    items = [item for kind in HEADLINE for item in robustness(control, kind, prefix="control_")]
    return [*evaluation_sections(cells), Section("Control: a kernel PFN whose prior lacks the corruptions", items)]
