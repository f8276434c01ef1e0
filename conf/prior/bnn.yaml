_target_: pfnbench.priors.bnn.BNNPrior
features: 1
rows: 80
queries: 100
tables: 8
outputs: 1
signal_variance: 0.01
noise_variance: 1.0e-4
scaling: fixed
layers: [1, 3]
hidden: [8, 64]
weight_scale: [0.7, 2.5]
