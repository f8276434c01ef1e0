# `pfnbench reproduce --help` lists the settings.
defaults:
  - logger: wandb
