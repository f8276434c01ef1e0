defaults:
  - transformer
  - _self_
backbone: gated
attention: smoother
