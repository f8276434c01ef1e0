question: With the same prior and the same compute, which backbone and attention rule does best on real tables?
code: pfnbench.studies.variants
small:
  parts: [default, tuned]
  variants:
    - [transformer, va]
    - [transformer, dva]
    - [transformer, residual_dva]
    - [cnn, va]
    - [cnn, dva]
    - [rnn, va]
    - [rnn, dva]
    - [lstm, va]
    - [lstm, dva]
  training: {prior: scm, trainer.clock: cpu, trainer.max_minutes: 15, trainer.draws: 4, trainer.validation_batches: 128}
  row_model: {optimizer: muon, optimizer.lr: 3.0e-3, optimizer.decay: linear}
  by_rule: {residual_dva: {model.solver_steps: 24}}
  baselines: [catboost, xgboost, lightgbm, random_forest, linear, svm, mlp]
  tables: {suite: tabpfn_paper, suite.max_features: 100, folds: 3}
  tuning: {suite.max_rows: 2600, budgets: [0, 30]}
  reuse: runs/tabular-small/evaluations/benchmark  # the baselines' cells, if that study has run
smoke:
  variants: [[transformer, va], [lstm, dva]]
  training: {trainer.max_steps: 2, trainer.validations: 1, trainer.validation_batches: 1, prior.rows: [20, 30]}
  baselines: [linear]
  tables: {suite: bundled, suite.only: [iris, diabetes], folds: 1}
  tuning: {budgets: [0], candidates: 2}
  reuse: null
paper:
  training: {trainer.clock: wall, trainer.max_minutes: 1440}
  row_model: {model.width: 256, model.layers: 8}
  tables: {folds: 10, threads: 8, spaces: paper, timeout_s: 14400}
  tuning: {suite.max_rows: 10000, budgets: [0, 30, 60, 300, 900, 3600, 14400]}
  reuse: runs/tabular-paper/evaluations/benchmark
