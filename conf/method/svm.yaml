_target_: pfnbench.baselines.classical.SVM
spaces: ${spaces}
