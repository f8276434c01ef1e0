defaults:
  - transformer
  - _self_
backbone: cnn
