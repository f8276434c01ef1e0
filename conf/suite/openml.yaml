_target_: pfnbench.tasks.openml_suites.suite
pinned: null  # a list in openml_tasks.csv
suites: []    # OpenML suite ids
tasks: []     # OpenML task ids
only: null    # a list of table names
# The TabPFN paper's limits.
max_rows: 10000
max_features: 500
max_classes: 10
mirror: null  # a folder suite that holds the same tables
server: https://www.openml.org/api/v1/xml
cache: null   # ~/.cache/pfnbench/openml
timeout_s: 300
attempts: 3
