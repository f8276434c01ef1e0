_target_: pfnbench.tasks.stress.suite
rows: 800
only: null  # a list of cases
