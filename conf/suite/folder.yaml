_target_: pfnbench.tasks.local.folder
path: ???
categorical: []  # columns to read as categories
decimal: null
only: null  # a list of table names
max_rows: null
max_features: null
max_classes: null
