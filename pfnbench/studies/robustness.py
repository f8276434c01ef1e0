"""Uninformative features, outliers, and dropped rows and features."""

from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section
from pfnbench.report.sections import robustness
from pfnbench.report.statistics import HEADLINE
from pfnbench.studies.runner import Study, labelled
from pfnbench.studies.variants import train_variants


def run(study: Study) -> list[Section]:
    settings = study.settings
    methods = [*settings.methods, *labelled(train_variants(study))]
    cells = study.evaluate("methods", methods, settings.tables, settings.levels)
    clean = {**settings.control, "prior.irrelevant": 0, "prior.outliers": 0}
    runs = study.train_all({"corrupted": settings.control, "clean": clean})
    controls = {"prior with corruptions": runs["corrupted"], "prior without": runs["clean"]}
    control = study.evaluate("control", labelled(controls), settings.tables, settings.levels)
    items = [item for kind in HEADLINE for item in robustness(control, kind, prefix="control_")]
    return [*evaluation_sections(cells), Section("Control: a kernel PFN whose prior lacks the corruptions", items)]
