# The sizes of the TabPFN paper.
defaults:
  - scm
  - _self_
rows: [4, 2048]
features: [1, 160]
sizes: paper
max_cells: 75000
queries: 128
mixtures: 0.0
