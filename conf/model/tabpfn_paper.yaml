# @package _global_
# The paper's size and recipe; use it with prior=scm_paper. The paper's 64 tables a step are 8 on each of 8 GPUs.
model:
  architecture: tabpfn
  attention: va
  width: 192
  layers: 12
  heads: 6
  hidden: 768
  buckets: 5000
  members: 4
  regression_members: 8
  temperature: 0.9
optimizer:
  lr: 1.0e-4
  weight_decay: 0.0
trainer:
  draws: 8
  default_steps: 2000000
