"""Prior-data fitted networks: sample a prior, train, evaluate beside baselines, report."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pfnbench.estimators import PFNClassifier, PFNRegressor

__all__ = ["PFNClassifier", "PFNRegressor"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the command's help does not wait for torch.
    if name in __all__:
        from pfnbench import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module 'pfnbench' has no attribute {name!r}")
