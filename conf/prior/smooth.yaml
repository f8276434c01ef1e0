# Smooth functions with many outputs: the prior of the shipped `powerflow` model. A pair is a log-uniform range.
_target_: pfnbench.priors.smooth.SmoothPrior
features: [1, 256]
rows: [4, 600]
outputs: [2, 128]        # a quarter of the tables have one instead
queries: 128
curvature: [0.002, 1.5]
noise: [1.0e-4, 3.0]     # its standard deviation, over the signal's
noise_free: 0.45         # the share of tables without noise
rough: 0.12              # the share with steps or kinks
