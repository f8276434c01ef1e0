defaults:
  - adamw
  - _self_
name: muon
