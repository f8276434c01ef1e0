"""Kernel PFNs that format version 1 stored, in today's larger network."""

import shutil

import safetensors.torch
import torch
from support import ROOT, run

from pfnbench.models import load_model
from pfnbench.models.kernel.evidence import FitSummary
from pfnbench.models.kernel.features import width_of
from pfnbench.models.kernel.heads import classes, regression
from pfnbench.models.kernel.heads.shared import Neighbours
from pfnbench.models.kernel.overfitting import Overfitting
from pfnbench.models.kernel.refiner import TABLE_GRADIENTS, GradientSignals
from pfnbench.models.kernel.statistics import TableStatistics
from pfnbench.models.storage import read_record

WEIGHTS = ROOT / "tests/fixtures/format_1/kernel.safetensors"
NEW = {"log_columns_per_row", "optimism", "optimism_significance", "clear_optimism", "context_mean"}
NEW |= {"error_over_misfit", "skew_of_warp"}


def test_every_stored_weight_is_kept_and_meets_the_input_that_it_was_trained_on():
    model, stored = load_model(WEIGHTS), safetensors.torch.load_file(WEIGHTS)
    width = model.class_head.describe.in_features
    named_inputs = {
        "refiner.table_start.0.weight": (width, [TableStatistics]),
        "refiner.table_update.0.weight": (
            3 * width + TABLE_GRADIENTS * width_of(GradientSignals),
            [FitSummary, Overfitting],
        ),
        "class_head.query.0.weight": (0, [classes.QueryFeatures]),
        "regression_head.query.0.weight": (
            0,
            [regression.Corrections, Neighbours, Neighbours, regression.QueryFeatures],
        ),
    }
    for name, tensor in model.state_dict().items():
        if name in named_inputs:
            start, groups = named_inputs[name]
            fields = [field for group in groups for field in group._fields]
            new = torch.isin(
                torch.arange(tensor.shape[1]) - start, torch.tensor([*map(NEW.__contains__, fields)]).nonzero()
            )
            assert not tensor[:, new].any()
            tensor = tensor[:, ~new]
        assert torch.equal(tensor[: len(stored[name])], stored[name]), name


def test_an_interrupted_kernel_run_resumes_from_its_weights(here):
    shutil.copytree(ROOT / "tests/fixtures/format_1/interrupted_kernel", here / "interrupted_kernel")
    stored = torch.load("interrupted_kernel/checkpoint.ckpt", weights_only=True)["state_dict"]
    run((here / "interrupted_kernel/command.txt").read_text().removeprefix("pfnbench "))
    assert read_record(here / "interrupted_kernel/model.safetensors")["training"]["steps"] == 4
    moved = load_model("interrupted_kernel").refiner.broadcast.weight - stored["model.refiner.broadcast.weight"]
    assert 0 < moved.abs().max() < 0.01
