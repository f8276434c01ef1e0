question: Can a PFN trained on synthetic functions alone replace 32 per-bus GPs on the IEEE 33-bus feeder?
small:
  training: {prior: gp_smooth, trainer.max_minutes: 2, trainer.validation_batches: 16}
  models:
    transformer va: {model.attention: va, model.width: 128, model.layers: 2, prior.outputs: 1}
    transformer dva: {model.attention: dva, model.width: 128, model.layers: 1}
    cnn dva: {model: cnn, model.attention: dva, model.width: 128, model.layers: 1}
    residual dva: {model.attention: residual_dva, model.similarity: rbf, model.solver_heads: 2, model.layers: 1,
                   model.solver_steps: 32, model.width: 16, model.buckets: 8, optimizer.lr: 1.0e-2}
  rivals: [least_squares, mean]
  boosters: [catboost, xgboost, lightgbm]
  scenarios: {suite.ranges: [5, 10, 30, 50, heavy], suite.rows: [50, 100, 200, 500], suite.test_rows: 4500}
  choice: {suite.ranges: [30, heavy], suite.rows: [500], suite.test_rows: 1000}
  with_gps: {suite.ranges: [30, heavy], suite.rows: [500]}
  with_boosters: {suite.ranges: [30], suite.rows: [500], suite.buses: [18, 33], budgets: [60]}
smoke:
  training: {trainer.max_steps: 2, trainer.validations: 1, trainer.validation_batches: 1, prior.rows: 20}
  boosters: [lightgbm]
  scenarios: {suite.ranges: [30], suite.rows: [20], suite.test_rows: 10, suite.buses: [18, 33]}
  choice: {suite.ranges: [30], suite.rows: [20], suite.test_rows: 10}
  with_gps: {suite.ranges: [30], suite.rows: [20]}
  with_boosters: {suite.rows: [20], candidates: 1}
paper:
  training: {trainer.max_minutes: 120}
  with_gps: {suite.ranges: [30, 5, 10, 50, heavy], suite.rows: [500, 200, 100, 50]}
  with_boosters: {suite.ranges: [5, 10, 30, 50, heavy], suite.buses: null, budgets: [3600]}
