defaults:
  - common
  - logger: wandb
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_
study: ???
scale: small        # smoke, small or paper
out: runs/${study}-${scale}
data: null          # a folder of tables, used instead of OpenML
set: {}             # +set.NAME=value changes a setting of the experiment file
workers: null       # training runs at once; as many as the cores allow
train: []           # overrides for every training run, such as ['trainer.threads=8']
evaluate: []        # overrides for every evaluation, such as ['scheduler=tcp://host:8786']
