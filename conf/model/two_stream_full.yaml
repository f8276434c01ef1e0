# @package _global_
# The full size, for GPUs. Use it with prior=scm_batched_full, as `make gpu` does.
defaults:
  - two_stream
  - _self_
model:
  width: 256
  heads: 4
  depths: [2, 2, 2, 3]
  cell_width: 64
  summaries: 32
  slots: 32
  slot_width: 16
  ridge_features: 64
optimizer:
  lr: 1.5e-3
  weight_decay: 0.06
trainer:
  precision: bf16-mixed
  compile: true
  save_half: true
  validation_batches: 32
  validations: 4
