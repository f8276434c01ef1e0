# Lengthscales, ARD, noise, width and length are all sampled.
defaults:
  - gp
  - _self_
features: [1, 20]
rows: [20, 300]
lengthscale: [0.1, 1.5]
noise_variance: [1.0e-6, 5.0e-3]
ard: 1.0
per_dimension: true
scaling: context
