defaults:
  - openml
  - _self_
pinned: tabpfn_paper
