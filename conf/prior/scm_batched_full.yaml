# The full two-stream PFN's prior, with batches that fill a GPU.
defaults:
  - scm_batched
  - _self_
rows: [40, 1000]
final_rows: [120, 9000]
lengthening: [0.4, 0.8]
features: [2, 150]
max_cells: 400000
max_queries: 1024
batch_cells: 1600000
max_tables: 128
wide: 0.02
