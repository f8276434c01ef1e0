from pfnbench.priors.scm.prior import FORMAT_1_SETTINGS, SCMPrior

__all__ = ["FORMAT_1_SETTINGS", "SCMPrior"]
