_target_: pfnbench.baselines.classical.LeastSquares
