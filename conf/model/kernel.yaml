# @package _global_
model:
  architecture: kernel
  width: 64
  rounds: 8          # of reading the evidence and moving the kernel
  refine_rows: 2000  # the most rows that a round reads
  without: []        # parts to remove, for ablations
optimizer:
  name: muon
  lr: 1.2e-3
  decay: linear
  point_weight: 0.5
  regression_weight: 0.5
trainer:
  draws: 4
  validation_batches: 128
