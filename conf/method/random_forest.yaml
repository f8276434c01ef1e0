_target_: pfnbench.baselines.classical.RandomForest
spaces: ${spaces}
