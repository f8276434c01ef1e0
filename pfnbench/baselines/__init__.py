"""The method contract, each baseline with its search space, and the tuner."""

from pfnbench.baselines.method import Method

__all__ = ["Method"]
