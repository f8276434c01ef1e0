# The small two-stream PFN's prior: the sorts of table of scm_broad, several to a batch, and longer as training goes on.
defaults:
  - scm_broad
  - _self_
_target_: pfnbench.priors.scm.BatchedSCMPrior
rows: [50, 500]
final_rows: [150, 4000]
lengthening: [0.55, 0.9]  # the shares of the budget between which rows grows to final_rows
features: [2, 60]
max_cells: 80000
queries: 96
max_queries: 512
batch_cells: 36000
max_tables: 16
tiny: 0.03
wide: 0.005
