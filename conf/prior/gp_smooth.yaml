# Nearly linear, nearly noise-free functions of 64 inputs: the prior of the slides' variants in the power-flow study.
defaults:
  - gp
  - _self_
features: 64
rows: [50, 500]
queries: 64
tables: 1
outputs: 8
lengthscale: [1.0, 300.0]
noise_variance: [1.0e-14, 1.0e-9]
per_dimension: true
correlated: 0.4
scaling: context
