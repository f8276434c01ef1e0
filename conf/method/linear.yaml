_target_: pfnbench.baselines.classical.Linear
spaces: ${spaces}
