# The shipped kernel PFN's prior: longer and wider tables, of more sorts.
defaults:
  - scm
  - _self_
rows: [50, 2000]
max_cells: 40000
queries: 256
irrelevant: 0.17
duplicates: 0.07
mixtures: 0.2
deep: 0.3
wide: 0.04
coarse: 0.35
faint: 0.05
noise_free: 0.08
amounts: 0.15
trends: 0.05
disguised: 0.4
query_gaps: 0.02
