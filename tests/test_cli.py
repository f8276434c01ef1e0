import subprocess
import sys

import pytest
from support import TINY_RUN, houses, refusal, run

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train model.atention=va", "no setting 'model.atention'"),
        ("train model=transfomer", "Available options"),
        ("train model.attention=dav", "Unknown attention rule 'dav'; choose from va, dva"),
        ("train -m model.attention=va,dav", "Unknown attention rule"),
        ("train prior.features=-1", "features must be positive"),
        ("train trainer.max_steps=lots", "trainer.max_steps"),
        ("train trainer.threads=0.5", "trainer.threads"),
        ("train trainer.accelerator=abacus", "abacus"),
        ("train nonsense", "NAME=VALUE"),
        ("train plugins=[absent]", "could not be imported"),
        ("evaluate methods=[catbost]", "Did you mean catboost?"),
        ("evaluate suite=folder", "suite.path"),
        ("evaluate suite=folder suite.path=nowhere", "No such file: nowhere/manifest.csv"),
        ("evaluate suite=file 'suite.path=été [1].csv' suite.target=y", "No such file: été [1].csv"),
        ("evaluate budgets=[-1]", "budgets are seconds"),
        ("evaluate folds=0", "folds must be"),
        ("evaluate logger.mode=onlin", "offline or online"),
        ("evaluate perturb.missing=[50]", "a share"),
        ("evaluate suite.only=[irs]", "no table 'irs'"),
        ("report nowhere", "No scores at"),
        ("reproduce dvb", "Unknown study"),
        ("reproduce dva scale=huge", "Unknown scale"),
        ("reproduce dev", "data=FOLDER"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(command, message, here, capsys):
    assert message in refusal(command)
    assert not capsys.readouterr().err
    assert not [path for pattern in ("*.ckpt", "*.safetensors", "cells") for path in here.rglob(pattern)]


def test_the_same_command_without_an_out_carries_on(capsys):
    for _ in range(2):
        run("evaluate suite.only=[iris] methods=[mean] folds=1 logger=csv")
    assert "1 cells, 0 to run" in capsys.readouterr().err


def test_everyday_paths_and_column_names(here):
    x, y = houses()
    x.assign(**{"prix (€), net": y}).to_csv("été [1].csv", index=False)
    run(f"train {TINY_RUN} prior.features=3 trainer.max_steps=1 'out=modèle (a)'")
    run(
        "evaluate suite=file 'suite.path=été [1].csv' 'suite.target=prix (€), net' 'methods=[modèle (a)]' folds=1 "
        "logger=csv out=2024"
    )
    assert (here / "2024/report.html").exists()


@pytest.mark.parametrize("command", ["", "train", "evaluate", "reproduce", "report", "predict"])
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pfnbench", *command.split(), "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"pfnbench {command}" in done.stdout
    assert not any(library in done.stderr for library in ("torch", "hydra", "pandas"))
