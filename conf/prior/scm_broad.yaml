# The shipped kernel PFN's prior: longer and wider tables, of more sorts.
defaults:
  - scm
  - _self_
rows: [50, 1700]
max_cells: 40000
queries: 256
tiny: 0.08
irrelevant: 0.17
duplicates: 0.07
mixtures: 0.2
interactions: 0.07
deep: 0.22
wide: 0.05
coarse: 0.35
faint: 0.03
noise_free: 0.08
amounts: 0.15
trends: 0.05
disguised: 0.4
query_gaps: 0.02
