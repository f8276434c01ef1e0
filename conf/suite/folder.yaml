_target_: pfnbench.tasks.local.folder
path: ???
pinned: null     # a list in tables.csv, such as dev, that the folder should hold
categorical: []  # columns to read as categories
types: {}        # suite.types.COLUMN=number, category, date, duration, text or ignore
decimal: null    # the decimal mark, where a file leaves it open
encoding: utf-8
group: null      # a column whose equal values must share a fold
time: null       # a column of dates or numbers; test rows are later than training rows
folds: auto      # seeded shuffles the rows, even if some are copies or the folder keeps its own folds
only: null       # a list of table names
max_rows: null
max_features: null
max_classes: null
