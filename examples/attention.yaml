question: Which attention rule best learns the posterior of a Gaussian process?
training:
  prior: gp
  prior.features: 2
  prior.queries: 40
  model.width: 32
  model.heads: 2
  optimizer: muon
  optimizer.lr: 0.02
  trainer.max_steps: 300
  trainer.validations: 3
sweep:
  model.attention: [va, dva, residual_dva]
  seed: [0, 1]
methods: [exact_gp]
suites:
  gp: {suite: gp, suite.datasets: 16}
metrics: [kl, rmse]
reference: va

smoke:
  training: {trainer.max_steps: 2, trainer.validations: 1, trainer.validation_batches: 1}
  sweep: {model.attention: [va, dva]}
  suites: {gp: {suite.datasets: 2}}
