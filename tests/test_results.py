"""The folders of results/, and the script that runs them again."""

import json
import shlex
import shutil
import subprocess

import pytest
from support import ROOT, settings_of

RESULTS = ROOT / "results"
FOLDERS = sorted(path for path in RESULTS.iterdir() if path.is_dir())


def recipe_of(name, copy):
    """The settings that rerun.sh gives to pfnbench. It runs in a copy, because it deletes scores."""
    command = copy / ".venv" / "bin" / "pfnbench"
    command.parent.mkdir(parents=True)
    command.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    command.chmod(0o755)
    (copy / "results").mkdir()
    script = shutil.copy(RESULTS / "rerun.sh", copy / "results")
    return settings_given(subprocess.check_output([script, name], text=True).splitlines())


def settings_given(words):
    if words[0] == "reproduce":
        words = ["reproduce", f"study={words[1]}", *words[2:]]
    return settings_of(shlex.join(words))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_folders_recipe_asks_for_what_is_stored(folder, tmp_path):
    recipe = recipe_of(folder.name, tmp_path)
    assert recipe.out == f"results/{folder.name}"
    if (folder / "study.json").exists():
        stored = settings_given(shlex.split(json.loads((folder / "study.json").read_text())["command"])[1:])
        assert (recipe.study, recipe.scale, recipe.data, recipe.set) == (
            stored.study,
            stored.scale,
            stored.data,
            stored.set,
        )
    else:
        stored = json.loads((folder / "evaluations.json").read_text())[-1]["config"]
        assert (recipe.methods, recipe.folds) == (stored["methods"], stored["folds"])
        assert recipe.suite.to_mapping() == stored["suite"]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_the_stored_results_stay_small():
    kept = subprocess.check_output(["git", "ls-files", "-z", "results"], cwd=ROOT, text=True).split("\0")[:-1]
    assert 0 < sum((ROOT / name).stat().st_size for name in kept) < 5_000_000
