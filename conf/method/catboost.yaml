_target_: pfnbench.baselines.boosters.CatBoost
spaces: ${spaces}
