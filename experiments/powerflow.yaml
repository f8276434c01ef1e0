question: Can a PFN trained on synthetic functions alone replace 32 per-bus GPs on the IEEE 33-bus feeder?
code: pfnbench.studies.powerflow
small:  # about one core-hour
  training: {prior: gp_smooth, trainer.clock: cpu, trainer.max_minutes: 2, trainer.validation_batches: 16,
             model.layers: 1, model.heads: 1, model.width: 128, model.head_width: 16, model.buckets: 16}
  # One read cannot undo correlations between inputs, and training on them costs it accuracy everywhere else.
  models:
    transformer va: {model.attention: va, prior.correlated: 0, prior.outputs: 2, prior.queries: 192,
                     optimizer: muon, optimizer.lr: 4.0e-3, optimizer.decay: linear}
    transformer dva: {prior.correlated: 0, prior.outputs: 16, optimizer.lr: 1.0e-3}
    cnn dva: {model: cnn, prior.correlated: 0, prior.outputs: 16, optimizer.lr: 1.0e-3}
    residual dva: {model.attention: residual_dva, model.similarity: rbf, model.solver_heads: 2, model.solver_steps: 8,
                   model.low_rank: true, model.width: 16, model.buckets: 8, optimizer.lr: 1.0e-2}
  rivals: [least_squares, mean]
  boosters: [catboost, xgboost, lightgbm]
  scenarios: {suite.ranges: [5, 10, 30, 50, heavy], suite.rows: [50, 100, 200, 500], suite.test_rows: 4500}
  choice: {suite.ranges: [30, heavy], suite.rows: [500], suite.test_rows: 1000}
  with_gps: {}  # narrows the scenarios for the slow per-bus GPs
  with_boosters: {suite.ranges: [30], suite.rows: [500], suite.buses: [18, 33], budgets: [300]}
  timing: {suite.ranges: [30], suite.rows: [500], workers: 1}
  timing_repeats: 3
smoke:
  training: {trainer.max_steps: 2, trainer.validations: 1, trainer.validation_batches: 1, prior.rows: 20}
  boosters: [lightgbm]
  scenarios: {suite.ranges: [30], suite.rows: [20], suite.test_rows: 10, suite.buses: [18, 33]}
  choice: {suite.ranges: [30], suite.rows: [20], suite.test_rows: 10}
  with_boosters: {suite.ranges: [30], suite.rows: [20], budgets: [0], candidates: 1}
  timing: {suite.rows: [20]}
  timing_repeats: 1
paper:
  training: {trainer.clock: wall, trainer.max_minutes: 120}
  with_boosters: {suite.ranges: [5, 10, 30, 50, heavy], suite.buses: null, budgets: [3600]}
