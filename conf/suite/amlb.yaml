defaults:
  - openml
  - _self_
pinned: amlb
