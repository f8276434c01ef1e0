import subprocess
import sys

import pytest
from support import TINY_RUN, houses, refusal, run, settings_of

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
        ("train +trainer.precison=bf16-mixed", "no setting 'trainer.precison'"),
        ("train +prior.width=3", "no setting 'prior.width'"),
        ("train prior.scaling=contxt", "prior.scaling must be 'fixed' or 'context'"),
        ("train model.width=wide", "model.width must be a valid integer"),
        ("train model.solver_steps=8", "no setting 'model.solver_steps'"),
        ("train optimizer.decay=step", "cosine or linear"),
        ("train trainer=3", "trainer"),
        ("train seed=0,1", "Add -m"),
        ("train logger=csv logger.project=mine", "settings of logger=wandb"),
        ("train -m hydra.run.dir=a", "no setting 'hydra.run.dir'"),
        ("evaluate +metric=crps", "Did you mean metrics?"),
        ("evaluate +metrics=[crsp]", "crsp"),
        ("evaluate methods=[gp] +options.gp.kernel=rfb", "options.gp.kernel must be 'matern52' or 'rbf'"),
        ("evaluate methods=[gp] options.gp.kernal=rbf", "Did you mean kernel?"),
        ("evaluate methods=[kernel] options.kernel.width=3", "a trained model"),
        ("evaluate suite.max_rows=lots", "suite.max_rows must be"),
        ("evaluate suite.max_row=5", "no setting 'suite.max_row'"),
        ("evaluate budgets=[30] candidates=2", "not both"),
        ("evaluate folds=11", "Raise splits"),
        ("evaluate device=gpu", "device is cpu"),
        ("evaluate perturb.outlier=[10]", "Did you mean outliers?"),
        ("evaluate perturb.where=test", "need a perturbation"),
        ("evaluate perturb.outlier_share=0.1", "needs a level"),
        ("evaluate perturb.outliers=[10] perturb.outlier_share=5", "less than or equal to 1"),
        ("evaluate perturb.drop_rows=[0.5] perturb.where=test", "takes perturb.where=train"),
        ("evaluate suite.only=[iris] perturb.target_outliers=[10]", "does not apply"),
        ("reproduce dva set.parts=[varients]", "no part 'varients'"),
        ("reproduce dva +set.seads=[1]", "no setting 'seads'"),
        ("reproduce powerflow scale=smoke 'train=[trainer.max_step=1]'", "no setting 'trainer.max_step'"),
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
        ("report nowhere", "No scores"),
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


@pytest.mark.parametrize("command", ["", "train", "evaluate", "reproduce", "report", "predict", "data"])
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pfnbench", *command.split(), "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"pfnbench {command}" in done.stdout
    assert not any(library in done.stderr for library in ("torch", "hydra", "pandas"))


def test_settings_compose_inside_a_callers_own_hydra_application(here):
    from hydra import compose, initialize_config_dir

    (here / "own.yaml").write_text("answer: 42")
    with initialize_config_dir(str(here), version_base="1.3"):
        assert settings_of("train prior=jumps model=lstm").model.settings["backbone"] == "lstm"
        assert compose("own").answer == 42
