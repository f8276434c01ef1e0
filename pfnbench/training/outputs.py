"""The files of a finished run: its validation curve, and its weights with their record."""

import csv
import io
from pathlib import Path
from typing import Any

from pfnbench.models.storage import FILE_NAME, serialise_model
from pfnbench.runs.folder import write_atomically
from pfnbench.runs.provenance import provenance
from pfnbench.training.module import PFNModule
from pfnbench.training.record import decisive
from pfnbench.training.settings import TrainSettings


def write_outputs(module: PFNModule, settings: TrainSettings, earlier: dict[str, Any]) -> None:
    """`earlier` is the record of the model that the run started from, if any."""
    out, table = Path(settings.out), io.StringIO()
    writer = csv.DictWriter(table, list({name: None for point in module.curve for name in point}))
    writer.writeheader()
    writer.writerows(module.curve)
    write_atomically(out / "curve.csv", table.getvalue())

    weights = sum(parameter.numel() for parameter in module.parameters())
    training = module.spent | {"steps": module.curve[-1]["step"], "weights": weights, "validation": module.curve[-1]}
    training |= ({"earlier": earlier} if earlier else {}) | provenance()
    config = decisive(settings.to_mapping())
    write_atomically(out / FILE_NAME, serialise_model(module.model, config, training, settings.trainer.save_half))
