"""scikit-learn estimators around a trained PFN."""

from pfnbench.estimators.classifier import PFNClassifier
from pfnbench.estimators.regressor import PFNRegressor

__all__ = ["PFNClassifier", "PFNRegressor"]
