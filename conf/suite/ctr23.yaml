defaults:
  - openml
  - _self_
pinned: ctr23
