from pfnbench.priors.scm.batched import BatchedSCMPrior
from pfnbench.priors.scm.prior import FORMAT_1_SETTINGS, SCMPrior

__all__ = ["FORMAT_1_SETTINGS", "BatchedSCMPrior", "SCMPrior"]
