"""The TabPFN paper's main table, and our scores beside the published ones."""

from pfnbench.report.build import comparisons, evaluation_sections
from pfnbench.report.document import Section
from pfnbench.report.published import beside_published
from pfnbench.studies.runner import Study


def run(study: Study) -> list[Section]:
    settings, sections = study.settings, []
    pfns, baselines = list(settings.pfns), list(settings.baselines)
    if "published" in settings.parts:
        cells = study.evaluate("benchmark", ["kernel"], settings.tables, {"folds": settings.published_folds})
        items = [item for one in comparisons(cells) for item in beside_published(one, "kernel_")]
        sections.append(Section("The kernel PFN beside published scores", items))
    if "default" in settings.parts:
        cells = study.evaluate("benchmark", [*pfns, *baselines, *settings.untuned], settings.tables)
        sections += evaluation_sections(cells, published=True, prefix="default_")
    if "tuned" in settings.parts:
        cells = study.evaluate("benchmark", [*pfns, *baselines], settings.tables, settings.tuning)
        sections += evaluation_sections(cells, published=True, prefix="tuned_")
    return sections
