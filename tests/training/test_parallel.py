import multiprocessing

import pytest
import safetensors.torch
import torch
from support import TINY_RUN

from pfnbench.runs.config import compose_config
from pfnbench.runs.folder import exclusive
from pfnbench.training.parallel import train_all


def config(settings):
    return compose_config("train", f"{TINY_RUN} trainer.threads=1 {settings}".split())


def test_runs_side_by_side_equal_runs_in_turn(here):
    for workers in (1, 2):
        runs = {here / f"{workers}/{seed}": config(f"trainer.max_steps=3 seed={seed}") for seed in (0, 1)}
        train_all(runs, "group", workers)
    for seed in (0, 1):
        weights = (safetensors.torch.load_file(f"{workers}/{seed}/model.safetensors") for workers in (1, 2))
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    with pytest.raises(ValueError, match="other settings"):
        train_all({here / "2/0": config("trainer.max_steps=4")}, "group", 2)


def test_a_failed_run_gives_its_own_error_and_ends_the_others(here):
    before = set(multiprocessing.active_children())
    with exclusive(here / "taken"), pytest.raises(ValueError, match="Another run"):
        train_all({here / name: config("trainer.max_minutes=60") for name in ("long", "taken")}, "group", 2)
    assert set(multiprocessing.active_children()) <= before


def test_a_bad_setting_is_refused_before_any_run_starts(here):
    with pytest.raises(ValueError, match="wall or cpu"):
        train_all({here / "a": config("trainer.max_steps=1"), here / "b": config("trainer.clock=sun")}, "group", 1)
    assert not list(here.iterdir())
