# @package _global_
suite:
  _target_: pfnbench.tasks.powerflow.suite
  network: case33bw  # one of pandapower's, or a JSON file that it wrote
  outputs: [vm]      # vm, va, loading: a task for each
  ranges: [30]       # ± percent, or heavy
  rows: [500]        # context sizes
  test_rows: 4500
  noise: 0           # of the measured outputs, per unit; or a list of levels
  buses: null        # all, or a list of numbers from 1
methods: [powerflow, shared_gp, least_squares, mean, solver]
