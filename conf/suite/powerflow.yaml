# @package _global_
suite:
  _target_: pfnbench.tasks.powerflow.suite
  ranges: [30]     # ± percent, or heavy
  rows: [500]      # context sizes
  test_rows: 4500
  buses: null      # all 32, or a list from 2 to 33
methods: [powerflow, gp, least_squares, mean]
