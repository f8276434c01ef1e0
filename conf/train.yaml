# Later files win, so a chosen optimizer wins over a model's own recipe. `pfnbench train --help` lists the settings.
defaults:
  - logger: wandb
  - prior: gp
  - model: transformer
  - optimizer: null
  - trainer: null
