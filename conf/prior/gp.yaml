# The prior of the DVA study. A pair, such as lengthscale=[0.1,2], is a range to sample from.
_target_: pfnbench.priors.gp.GPPrior
kernel: rbf  # or matern12, matern32, matern52
features: 1
rows: 80
queries: 100
tables: 8
outputs: 1
lengthscale: 0.6
signal_variance: 0.01
noise_variance: 1.0e-4
ard: 0.0
per_dimension: false
correlated: 0.0
scaling: fixed
