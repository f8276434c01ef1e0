_target_: pfnbench.baselines.tabkit.XRFM
device: ${device}
params: {}  # for the library's estimator
