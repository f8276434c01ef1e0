_target_: pfnbench.baselines.gp.TruePosterior
