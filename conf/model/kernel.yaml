# @package _global_
model:
  architecture: kernel
  width: 64
  steps: 12          # ramps that encode each numeric column
  rounds: 6          # of reading the evidence and moving the kernel
  refine_rows: 2000  # the most rows that a round reads
  without: []        # parts to remove, for ablations
optimizer:
  lr: 2.0e-3
  decay: linear
  point_weight: 0.5
trainer:
  draws: 4
  validation_batches: 128
