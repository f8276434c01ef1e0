_target_: pfnbench.baselines.pretrained.TabICL
device: ${device}
params: {}  # for the library's estimator
