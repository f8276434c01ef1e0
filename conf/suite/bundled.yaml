_target_: pfnbench.tasks.local.bundled
only: null  # a list of table names
max_rows: null
max_features: null
max_classes: null
