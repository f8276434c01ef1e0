_target_: pfnbench.baselines.classical.MLP
spaces: ${spaces}
