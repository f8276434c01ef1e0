# @package _global_
# The small size.
model:
  architecture: tabpfn
  attention: va  # over samples; or dva
  width: 48
  layers: 3
  heads: 2
  hidden: 96
  buckets: 48
  members: 4
  regression_members: 4
  temperature: 1.0
trainer:
  draws: 4
  validation_batches: 128
