"""Runs a study's file. Every training run and every cell is kept, so the same command carries on."""

import json
import shlex
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
from omegaconf import OmegaConf

from pfnbench.harness.store import cell_ids
from pfnbench.plugins import import_plugins
from pfnbench.report import ReportSettings, report
from pfnbench.report.build import METHOD, check_settings
from pfnbench.report.document import Section, write_document
from pfnbench.report.sources import circumstances
from pfnbench.report.stored_page import store_page
from pfnbench.runs.folder import exclusive, write_json
from pfnbench.runs.provenance import provenance
from pfnbench.studies import sweep
from pfnbench.studies.checks import check
from pfnbench.studies.files import EXPERIMENTS, read_study
from pfnbench.studies.settings import StudySettings
from pfnbench.studies.study import Scores, Study


def command_line(settings: StudySettings) -> str:
    """The command that makes the same results."""

    def word(name: str, value: Any) -> str:
        return f"{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"

    words = [word(name, value) for name in ("data", "seed", "plugins") if (value := getattr(settings, name))]
    words += [
        word(f"{part}.{name}", value) for part in settings.dotted for name, value in getattr(settings, part).items()
    ]
    words += [word for folder in settings.config_dirs for word in ("--config-dir", folder)]
    return shlex.join(["pfnbench", "reproduce", settings.study, f"scale={settings.scale}", *words])


def open_study(settings: StudySettings) -> tuple[Study, ModuleType | None]:
    """The study, with nothing declared yet, and its own module if it has one."""
    file = read_study(settings)
    study, code = Study(file, settings), file.design.code
    if settings.data and not (Path(settings.data).expanduser() / "manifest.csv").is_file():
        raise FileNotFoundError(f"No manifest.csv in {settings.data}. `pfnbench data` writes such a folder.")
    folder = str(file.path.parent.resolve())
    if file.path.parent != EXPERIMENTS and folder not in sys.path:
        sys.path.append(folder)
    import_plugins([*study.plugins, *([code] if code else [])])
    return study, sys.modules[code] if code else None


def _report_choices(study: Study) -> dict[str, Any]:
    design = study.file.design
    names = ("reference", "metrics", "labels", "pool", "blends", "published")
    return {"group_by": design.group_by or sweep.swept(study)} | {name: getattr(design, name) for name in names}


def _scored_cells(study: Study) -> dict[str, list[str]]:
    """The ids of the study's cells, by the name of their evaluation."""
    cells: dict[str, list[str]] = {}
    for step in study.steps:
        if isinstance(step, Scores) and len(step.result):
            cells.setdefault(Path(step.settings.out).name, []).extend(cell_ids(step.result))
    return cells


def _record(study: Study, choices: dict[str, Any]) -> None:
    record = {
        "question": study.file.design.question,
        "command": command_line(study.command),
        "settings": OmegaConf.to_container(study.settings),
        "plugins": study.plugins,
    }
    standard_report = {"report": choices, "cells": _scored_cells(study)} if choices else {}
    write_json(study.out / "study.json", record | standard_report | provenance())


def _own_document(study: Study, sections: list[Section]) -> Path:
    command = study.command
    evaluations = sorted(_scored_cells(study))
    notes = circumstances([study.out / "evaluations" / name for name in evaluations])
    made_by = f"Made by: {command_line(command)}"
    about = Section("About", [study.file.design.question, made_by, *notes, *([METHOD] if notes else [])])
    title = f"pfnbench study: {study.file.path.stem}, scale {command.scale}"
    page = write_document(title, [*sections, about], study.out, command.logger, study.out.name)
    store_page(title, [*sections, about], study.out, evaluations)
    return page


def reproduce(settings: StudySettings) -> Path | None:
    """Checks a whole study, then trains, evaluates and reports. Returns the report's page; None after a dry run.

    What `settings.out` already holds does not run again.

    Example:
        reproduce(StudySettings("my_study.yaml", out="runs/mine"))
    """
    study, code = open_study(settings)
    planned = getattr(code, "plan", sweep.plan)(study)
    own_sections: Any = getattr(code, "sections", None)
    choices = {} if own_sections else _report_choices(study)
    report_settings = ReportSettings([study.out], plugins=study.plugins, logger=settings.logger, **choices)
    with study.workers:
        cells = pd.DataFrame(cell for evaluation in check(study) for cell in evaluation.cells)
        if choices:
            check_settings(report_settings, cells)
        if settings.dry_run:
            return None
        with exclusive(study.out):
            study.run()
            _record(study, choices)
            if own_sections:
                return _own_document(study, own_sections(study, planned))
            (study.out / "page" / "page.json").unlink(missing_ok=True)  # from when the study had tables of its own
            return report(report_settings)
