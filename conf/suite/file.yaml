_target_: pfnbench.tasks.local.file
path: ???
target: ???      # a column, or a list of them
kind: null       # classification or regression; told from the target if null
categorical: []  # columns to read as categories
types: {}        # suite.types.COLUMN=number, category, date, duration, text or ignore
decimal: null    # the decimal mark, where a file leaves it open
encoding: utf-8
group: null      # a column whose equal values must share a fold
time: null       # a column of dates or numbers; test rows are later than training rows
folds: auto      # seeded shuffles the rows, even if some are copies
