"""Synthetic datasets, each a pure function of a torch.Generator."""

from pfnbench.priors.base import Batch, Context, Domain, MixedBatch, Prior, generator_for
from pfnbench.priors.draws import Draws
from pfnbench.priors.functions import FunctionPrior

__all__ = ["Batch", "Context", "Domain", "Draws", "FunctionPrior", "MixedBatch", "Prior", "generator_for"]
