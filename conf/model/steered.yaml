# @package _global_
model:
  architecture: steered
  width: 64
  rounds: 5  # of turning the metric; the weights serve for any number
optimizer:
  name: adamw
  lr: 1.5e-3
  decay: linear
trainer:
  draws: 4
  validation_batches: 64
