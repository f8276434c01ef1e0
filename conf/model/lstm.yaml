defaults:
  - transformer
  - _self_
backbone: lstm
