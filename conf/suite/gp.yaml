_target_: pfnbench.tasks.synthetic.from_prior
datasets: 32
stream: test  # or validation: the tables that training validates on
# A null setting takes the value that the evaluated runs were trained with, or else that of prior=gp.
prior:
  _target_: pfnbench.priors.gp.GPPrior
  kernel: null
  features: null
  rows: null
  queries: null
  tables: null
  outputs: null
  lengthscale: null
  signal_variance: null
  noise_variance: null
  ard: null
  per_dimension: null
  correlated: null
