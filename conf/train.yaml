defaults:
  - common
  - optimizer: adamw
  - trainer: default
  - logger: wandb
  - prior: gp
  - model: transformer
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_
out: runs/train  # the command adds a digest of its overrides, so that repeating it carries on
init: null       # start from the weights of a shipped model or a run
