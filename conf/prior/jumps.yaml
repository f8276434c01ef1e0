_target_: pfnbench.priors.jumps.JumpPrior
features: 1
rows: 80
queries: 100
tables: 8
outputs: 1
signal_variance: 0.01
noise_variance: 1.0e-4
scaling: fixed
jumps: [1, 6]
