"""PFNs trained on synthetic functions alone, against GPs, least squares and the exact solver on power flow."""

from pfnbench.report.document import Section
from pfnbench.studies.powerflow.parts import accuracy, boosters, networks, noise, sizes
from pfnbench.studies.powerflow.scores import PER_BUS, Sections, cells_of, error_table, score
from pfnbench.studies.powerflow.slides import slides
from pfnbench.studies.powerflow.timing import timing
from pfnbench.studies.study import Study

__all__ = ["PER_BUS", "cells_of", "error_table", "plan", "score", "sections"]


def plan(study: Study) -> list[Sections]:
    parts = {part.__name__: part for part in (accuracy, noise, networks, sizes, slides, boosters, timing)}
    return [parts[name](study) for name in study.parts(*parts)]


def sections(study: Study, planned: list[Sections]) -> list[Section]:
    return [section for part in planned for section in part()]
