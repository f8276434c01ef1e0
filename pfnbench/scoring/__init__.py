"""Predictions are the record of an evaluation, and every score is a function of them.

`LEVELS` holds the levels at which quantiles are stored, and `BUILT_IN` the built-in metrics by name.
"""

from pfnbench.scoring.blending import blend
from pfnbench.scoring.metrics import BUILT_IN, scores_of
from pfnbench.scoring.predictions import LEVELS, Predictions
from pfnbench.scoring.registry import METRICS, Metric

__all__ = ["BUILT_IN", "LEVELS", "METRICS", "Metric", "Predictions", "blend", "scores_of"]
