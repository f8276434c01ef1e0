"""Runs each page's `python` and `bash` blocks in order. `sh` blocks need other machines or a fresh clone."""

import re
import shutil
import sys

import pytest
from support import ROOT, blocks_of, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The page of studies has a test of its own.
WITH_EXAMPLES = [page for page in PAGES if blocks_of(page) and page.name != "studies.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, here, monkeypatch):
    shutil.copytree(ROOT / "examples" / "extension", here, dirs_exist_ok=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(here)])
    for language, code in blocks_of(page):
        if language == "python":
            exec(code, {})
            continue
        for command in code.replace("\\\n", "").splitlines():
            run(command.removeprefix("pfnbench "))
    for scores in here.glob("runs/*/scores.csv"):
        assert all(",ok," in line for line in scores.read_text().splitlines()[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
