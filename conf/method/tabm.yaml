_target_: pfnbench.baselines.tabkit.TabM
device: ${device}
params: {}  # for the library's estimator
