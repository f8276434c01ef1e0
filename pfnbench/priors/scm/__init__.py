from pfnbench.priors.scm.prior import SCMPrior

__all__ = ["SCMPrior"]
