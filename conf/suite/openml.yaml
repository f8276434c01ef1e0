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
folds: auto   # the official ones; seeded cuts `splits` new ones
repeats: null # at most so many repeats of the official folds; null is TabArena's number, or else 1
server: https://www.openml.org/api/v1/xml
cache: null   # ~/.cache/pfnbench/openml
timeout_s: 300
attempts: 3
