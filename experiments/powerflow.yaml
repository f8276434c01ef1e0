question: Can a PFN trained on synthetic functions alone replace per-bus GPs on power flow?
code: pfnbench.studies.powerflow
small:  # about 45 core-minutes
  parts: [accuracy, noise, networks, sizes, slides]  # also timing, for an idle machine, and boosters
  seeds: [0, 1, 2]  # of the scenarios
  scenarios: {suite.ranges: [30], suite.rows: [500], suite.test_rows: 4500}
  accuracy: {suite.ranges: [30, heavy]}
  fewer_rounds: [0, 1, 3]
  noise: {suite.ranges: [5, 10, 30, 50, heavy], suite.noise: [0, 1.0e-4]}
  networks:
    case30: {suite.outputs: [vm, va, loading]}
    case118: {suite.outputs: [vm, va, loading]}
    case39: {suite.outputs: [vm, va, loading], suite.ranges: [10], suite.test_rows: 1000}
  sizes: {suite.ranges: [30, heavy], suite.rows: [50, 100, 200, 500], suite.test_rows: 1000}

  slides: {suite.test_rows: 1000}
  slide_training: {prior: gp_smooth, trainer.clock: cpu, trainer.validations: 5, trainer.validation_batches: 16,
                   model.layers: 1, model.heads: 1, model.width: 128, model.head_width: 16, model.buckets: 16}
  # One read cannot undo correlations between inputs, and training on them costs it accuracy everywhere else.
  models:
    transformer va: {model.attention: va, prior.correlated: 0, prior.outputs: 2, prior.queries: 192,
                     optimizer: muon, optimizer.lr: 4.0e-3, optimizer.decay: linear}
    transformer dva: {prior.correlated: 0, prior.outputs: 16, optimizer.lr: 1.0e-3}
    cnn dva: {model: cnn, prior.correlated: 0, prior.outputs: 16, optimizer.lr: 1.0e-3}
  # A run for each budget, since a decaying rate flattens any single curve. Add a budget, and only its run is new.
  minutes: {transformer dva: [1, 2], cnn dva: [1, 2], transformer va: [4, 8, 16]}

  timed: [transformer dva, cnn dva]
  timed_networks: {case33bw: 30, case118: 30, case300: 2}  # each with its load range
  boosters: [catboost, xgboost, lightgbm]
  tuning: {suite.buses: [18, 33], budgets: [300]}
smoke:
  parts: [accuracy, noise, networks, sizes, slides, boosters, timing]
  seeds: [0]
  scenarios: {suite.rows: [20], suite.test_rows: 10, suite.buses: [18, 30]}
  accuracy: {suite.ranges: [30]}
  fewer_rounds: [0]
  noise: {suite.ranges: [30], suite.noise: [1.0e-3]}
  networks: {case30: {suite.outputs: [loading]}, case118: null, case39: null}
  sizes: {suite.ranges: [30], suite.rows: [20], suite.test_rows: 10}
  slides: {suite.test_rows: 10}
  slide_training: {trainer.max_steps: 2, trainer.validations: 1, trainer.validation_batches: 1, prior.rows: 20}
  minutes: {cnn dva: [], transformer va: []}
  timed: [cnn dva]
  timed_networks: {case118: null, case300: null}
  boosters: [lightgbm]
  tuning: {budgets: [0], candidates: 1}
paper:
  parts: [accuracy, noise, networks, sizes, slides, boosters, timing]
  seeds: [0, 1, 2, 3, 4]
  accuracy: {suite.ranges: [5, 10, 30, 50, heavy]}
  slides: {suite.ranges: [30], suite.test_rows: 4500}
  minutes: {transformer dva: [15, 30, 60, 120], cnn dva: [15, 30, 60, 120], transformer va: [15, 30, 60, 120]}
  tuning: {suite.ranges: [5, 10, 30, 50, heavy], suite.buses: null, budgets: [3600]}
