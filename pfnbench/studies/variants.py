"""Backbones and attention rules on real tables."""

from pathlib import Path

from pfnbench.report.build import evaluation_sections
from pfnbench.report.document import Section
from pfnbench.studies.runner import Study, labelled


def train_variants(study: Study) -> dict[str, Path]:
    return study.train_all(
        {
            f"{backbone} {attention}": {"model": backbone, "model.attention": attention, **study.settings.row_model}
            for backbone, attention in study.settings.variants
        }
    )


def run(study: Study) -> list[Section]:
    settings = study.settings
    methods = [*labelled(train_variants(study)), *settings.baselines]
    reuse = Path(settings.reuse) if settings.reuse else None
    default = study.evaluate("benchmark", methods, settings.tables, reuse=reuse)
    tuned = study.evaluate("benchmark", methods, settings.tables, settings.tuning)
    return evaluation_sections(default, prefix="default_") + evaluation_sections(tuned, prefix="tuned_")
