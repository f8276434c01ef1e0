# One ARD kernel for all outputs, set for smooth functions with little noise.
_target_: pfnbench.baselines.gp.FittedGP
kernel: rbf
shared: true
fit_rows: 1000
tolerance: 1.0e-5
spread: 3.0
