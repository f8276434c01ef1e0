_target_: pfnbench.baselines.pretrained.OfficialTabPFN
device: ${device}
params: {}  # for the library's estimator
