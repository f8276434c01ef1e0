# TabArena (Erickson et al., 2025): 3 folds, repeated 3 or 10 times. folds=1 runs the split of its "lite" results.
defaults:
  - openml
  - _self_
pinned: tabarena
max_rows: null
max_features: null
max_classes: null
