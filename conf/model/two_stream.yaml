# @package _global_
# The small size, for CPUs. Use it with prior=scm_batched.
model:
  architecture: two_stream
  backbone: transformer  # or cnn, rnn, lstm
  attention: va          # or dva
  similarity: softmax
  width: 96
  heads: 3
  depths: [1, 1, 1]      # the row layers of each round
  cell_width: 24
  summaries: 8
  slots: 16
  slot_width: 8
  ridge_features: 48
  members: 4             # views of the table that a prediction averages
optimizer:
  name: muon
  lr: 2.5e-3
  weight_decay: 0.04
  warmup: 0.02
  decay: linear
  point_weight: 0.5
  regression_weight: 0.5
trainer:
  validation_batches: 64
  validations: 5
