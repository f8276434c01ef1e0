_target_: pfnbench.baselines.boosters.LightGBM
spaces: ${spaces}
