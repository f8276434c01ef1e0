"""How fast a model trains, and how much of the machine's arithmetic that uses."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from pfnbench.models.storage import FILE_NAME, read_record
from pfnbench.report.document import Section, Table
from pfnbench.studies.study import Study
from pfnbench.training.data import Steps
from pfnbench.training.objective import draw_losses
from pfnbench.training.prepare import accelerator, prepare
from pfnbench.training.settings import CLOCKS, TrainerSettings, TrainSettings

MATRIX_SIDES = {"cpu": 1024, "cuda": 8192}
MOST_STEPS_COUNTED = 12
CAPTION = (
    "Each run between its last two validations, which leaves out its start and any compiling. The arithmetic is "
    "the matrix products in the forward and backward passes, so factorisations and the optimiser count as time but not "
    "as work. Utilisation is its rate over that of one large matrix product, in the same precision and on as many "
    "threads. Sampling is the time that one process takes to draw the tables, over the time of the steps."
)


def _clock(trainer: TrainerSettings) -> Callable[[], float]:
    return time.process_time if trainer.clock == "cpu" else time.perf_counter


def matrix_rate(trainer: TrainerSettings) -> float:
    """Floating-point operations a second in the fastest of several large square products, as this trainer computes."""
    device, clock = accelerator(trainer), _clock(trainer)
    dtype, side = torch.float32 if trainer.precision == "32-true" else torch.bfloat16, MATRIX_SIDES[device]
    matrix, seconds = torch.randn(side, side, device=device, generator=torch.Generator(device)).to(dtype), []
    for _ in range(5):
        started = clock()
        (matrix @ matrix)[0, 0].item()  # reading a value waits for a GPU
        seconds.append(clock() - started)
    return 2 * side**3 / min(seconds)


def _attention_flops(queries: Any, keys: Any, values: Any, *_: Any, **__: Any) -> int:
    """From the shapes: the logits, and the weighted sum of the values."""
    return 2 * math.prod(queries[:-1]) * keys[-2] * (queries[-1] + values[-1])


def _attention_backward_flops(_gradient: Any, *shapes: Any, **__: Any) -> int:
    """Each product has two gradients. Computing the logits again saves memory, and is not counted."""
    return 2 * _attention_flops(*shapes)


def flop_counter() -> FlopCounterMode:
    """torch's, which otherwise misses the CPU's fused attention, and counts a GPU's repeated logits as work."""
    aten = torch.ops.aten
    formulas: dict[Any, Any] = {}
    for name in ("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention"):
        formulas[getattr(aten, f"_scaled_dot_product_{name}")] = _attention_flops
        formulas[getattr(aten, f"_scaled_dot_product_{name}_backward")] = _attention_backward_flops
    return FlopCounterMode(display=False, custom_mapping=formulas)


def _work_of_steps(settings: TrainSettings, steps: range) -> tuple[float, float]:
    """The operations of these steps, and the seconds that sampling them takes, from an even sample of them."""
    run, trainer = prepare(settings), settings.trainer
    device, clock = accelerator(trainer), _clock(trainer)
    data = Steps(run.prior, settings.seed, 0, trainer.draws, run.model.takes_mixed_batches)
    counted = np.unique(np.linspace(steps[0], steps[-1], MOST_STEPS_COUNTED).round().astype(int)).tolist()
    model, operations, sampling = run.model.to(device), 0, 0.0
    for step in counted:
        started = clock()
        draws = data[step, step / steps.stop]
        sampling += clock() - started
        with flop_counter() as counter, torch.random.fork_rng(devices=[]):
            for draw in draws:
                draw_losses(model, draw.to(device), settings.optimizer, trainer.precision != "32-true").sum().backward()
        operations += counter.get_total_flops()
    return operations * len(steps) / len(counted), sampling * len(steps) / len(counted)


def training_speed(settings: TrainSettings) -> dict[str, Any]:
    """Of a finished run on one device. Its steps are drawn and run again, to count their operations."""
    curve = pd.read_csv(Path(settings.out) / "curve.csv")[["step", "tables", *CLOCKS.values()]]
    start, end = curve.shift(fill_value=0).iloc[-1], curve.iloc[-1]
    seconds, threads = (end - start)[CLOCKS[settings.trainer.clock]], torch.get_num_threads()
    torch.set_num_threads(settings.trainer.threads or threads)
    try:
        operations, sampling = _work_of_steps(settings, range(int(start["step"]), int(end["step"])))
        rate = matrix_rate(settings.trainer)
    finally:
        torch.set_num_threads(threads)
    return {
        "prior": settings.prior.label,
        "weights": read_record(Path(settings.out) / FILE_NAME)["training"]["weights"],
        "tables a second": (end - start)["tables"] / seconds,
        "GFLOP/s": operations / seconds / 1e9,
        "matrix GFLOP/s": rate / 1e9,
        "utilisation": operations / seconds / rate,
        "sampling": sampling / seconds,
    }


def speed_table(name: str, speeds: Mapping[str, Mapping[str, Any]]) -> Table:
    frame = pd.DataFrame.from_dict(speeds, "index").rename_axis("model")
    return Table(name, CAPTION, frame, True, formats={"utilisation": ".0%", "sampling": ".0%"})


def declare(study: Study, name: str, models: Mapping[str, Mapping[str, Any]]) -> Callable[[], Section]:
    """Declares a run of each model's settings, one at a time. Returns the function that makes their table `name`."""
    folders = {label: study.train({label: own}, f"{name}/{{}}".format)[label] for label, own in models.items()}

    def section() -> Section:
        runs = study.training_settings({folders[label]: study.training_values(own) for label, own in models.items()})
        return Section("Training", [speed_table(name, dict(zip(models, map(training_speed, runs), strict=True)))])

    return section
