_target_: pfnbench.tasks.calibration.suite
mixed: 24            # random combinations, beside each factor's levels alone
rows_per_case: 2400  # over all of a case's draws; folds=null runs them all
only: null           # a list of cases
