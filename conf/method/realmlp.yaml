_target_: pfnbench.baselines.tabkit.RealMLP
device: ${device}
params: {}  # for the library's estimator
