"""Runs each page's `python` and `bash` blocks in order. `sh` blocks take long, or need other machines.

A `yaml` block that starts with a comment is first saved under the name in that comment.
"""

import re
import shutil
import sys

import pytest
from support import ROOT, blocks_of, run

from docs.generator.pages import PAGES, filled
from docs.generator.results import FIGURES
from pfnbench.studies import sweep
from pfnbench.studies.runner import open_study
from pfnbench.studies.settings import StudySettings
from pfnbench.training.prepare import prepare

# The page of studies has a test of its own.
WITH_EXAMPLES = [page for page in PAGES if blocks_of(page) and page.name != "studies.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, here, monkeypatch):
    shutil.copytree(ROOT / "examples" / "extension", here, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", here / "examples")
    for _, text in blocks_of(page, "yaml"):
        if text.startswith("# "):
            (here / text.splitlines()[0].removeprefix("# ")).write_text(text)
    monkeypatch.setattr(sys, "path", [*sys.path, str(here)])
    for language, code in blocks_of(page):
        if language == "python":
            exec(code, {})
            continue
        for command in code.replace("\\\n", "").splitlines():
            run(command.removeprefix("pfnbench "))
    for scores in here.glob("runs/**/scores.csv"):
        assert all(",ok," in line for line in scores.read_text().splitlines()[1:])


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"


def test_generated_parts_are_up_to_date():
    for page in PAGES:
        assert filled(page) == page.read_text(), f"{page.name} is out of date: run `make docs`."
    assert all(path.is_file() for path in FIGURES)


def test_the_example_sweep_has_nine_valid_runs(here, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    study, _ = open_study(StudySettings(str(ROOT / "examples" / "variants.yaml")))
    sweep.plan(study)
    models = [prepare(settings).settings.model.settings for settings in study.training_settings(study.steps[0].runs)]
    assert len({(model["backbone"], model["attention"]) for model in models}) == len(models) == 9
    assert [model["solver_steps"] for model in models if "solver_steps" in model] == [24]
