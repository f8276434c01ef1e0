_target_: pfnbench.baselines.boosters.XGBoost
spaces: ${spaces}
