"""The method contract, each baseline with its search space, and the tuner."""

from pfnbench.baselines.classical import in_pipeline, on_dense_numbers
from pfnbench.baselines.method import Method

__all__ = ["Method", "in_pipeline", "on_dense_numbers"]
