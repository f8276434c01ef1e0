name: wandb
mode: offline  # online sends the run to W&B
project: pfnbench
entity: null
group: null    # the name of `out`, or of the sweep that a report covers
