defaults:
  - transformer
  - _self_
backbone: rnn
