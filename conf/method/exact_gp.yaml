_target_: pfnbench.baselines.normal.TruePosterior
