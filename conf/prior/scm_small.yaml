# Tables that a network with a token for each cell can afford on a CPU.
defaults:
  - scm
  - _self_
rows: [40, 250]
features: [2, 24]
max_cells: 1600
queries: 48
mixtures: 0.0
