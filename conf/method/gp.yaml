_target_: pfnbench.baselines.gp.FittedGP
kernel: matern52  # or rbf
shared: false  # one kernel for all outputs
fit_rows: 1000
tolerance: 1.0e-4
spread: 0.7  # of the prior on log lengthscales
