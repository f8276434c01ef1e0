# @package _global_
model:
  architecture: kernel
  width: 64
  rounds: 8          # of reading the evidence and moving the kernel; prediction runs three quarters of them
  refine_rows: 1500  # the most rows that one solve of a round takes; longer tables are read in blocks
  round_ratio: 0.7   # a round's rows, as a share of the next round's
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
  validations: 5
