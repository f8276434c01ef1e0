_target_: pfnbench.baselines.classical.Mean
