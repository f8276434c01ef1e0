_target_: pfnbench.tasks.local.file
path: ???
target: ???
kind: null       # classification or regression; told from the target if null
categorical: []  # columns to read as categories
decimal: null
