_target_: pfnbench.baselines.solver.ExactSolver
