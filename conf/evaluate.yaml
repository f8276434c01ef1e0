# `pfnbench evaluate --help` lists the settings.
defaults:
  - logger: wandb
  - suite: bundled
