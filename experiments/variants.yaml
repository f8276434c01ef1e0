question: With the same prior and the same compute, which backbone and attention rule does best on real tables?
code: pfnbench.studies.variants
small:  # about 80 core-minutes a seed. To run it in pieces, use one out with 'set.seeds=[0]', then [0,1], then all.
  parts: [tuned, damaged]
  seeds: [0, 1, 2]
  backbones: [transformer, cnn, rnn, lstm]  # effects are measured against the first of each list
  rules: [va, dva]
  training: {prior: scm_batched, prior.final_rows: [100, 2000], trainer.clock: cpu, trainer.max_minutes: 8}
  network: {model: two_stream, model.members: 2}
  other_models:  # points of reference, which train with the first seed alone
    # It pads every row to the prior's largest width, which must hold the damaged tables.
    plain row transformer: {model: transformer, model.attention: va, optimizer: muon, optimizer.lr: 3.0e-3,
                            optimizer.decay: linear, prior.features: [2, 210], prior.wide: 0,
                            trainer.validation_batches: 64, trainer.validations: 5}
  shipped: [kernel, two_stream]
  rivals: [catboost, linear]  # each variant is tested against these, at their defaults
  tables: {suite: tabpfn_paper}
  tuned:
    baselines: [catboost, xgboost, lightgbm, random_forest, linear, svm, mlp]
    settings: {suite.max_rows: 2600, folds: 3, budgets: [0, 30]}
    # The baselines' scores, and the folds that those are on. Without that folder, the baselines run.
    stored: {reuse: results/tabular/evaluations/benchmark, suite.folds: seeded}
  damaged:
    baselines: [catboost, mlp, linear]
    settings: {suite.max_rows: 2100, suite.max_features: 21, folds: 1, perturb.uninformative: [0.9],
               perturb.outliers: [100, 10000]}
    stored: {reuse: results/robustness/evaluations/methods, suite.folds: seeded}
smoke:
  seeds: [0, 1]
  backbones: [transformer]
  training: {trainer.max_steps: 1, trainer.validations: 1, trainer.validation_batches: 2, prior.rows: [20, 30],
             prior.features: [2, 4], prior.max_tables: 2}
  network: {model.depths: [1], model.width: 24, model.members: 1}
  other_models: null
  shipped: []
  tables: {suite: bundled, suite.only: [iris, diabetes]}
  tuned: {baselines: [linear], settings: {folds: 1, budgets: [0], candidates: 2}, stored: null}
  damaged:
    baselines: []
    settings: {suite.only: [iris], perturb.uninformative: [], perturb.outliers: [100]}
    stored: null
paper:  # for a GPU
  training: {prior: scm_batched_full, prior.final_rows: [120, 9000], trainer.clock: wall, trainer.max_minutes: 240,
             trainer.workers: 12}
  network: {model: two_stream_full, model.members: 4}
  other_models: {plain row transformer: {model.width: 256, model.layers: 10, prior.features: [2, 500]}}
  tables: {threads: 8, device: auto, timeout_s: 14400}
  tuned:
    settings: {suite.max_rows: 10000, folds: 10, spaces: paper, budgets: [0, 30, 60, 300, 900, 3600, 14400]}
    stored: null
  damaged: {settings: {suite.max_rows: 10000, suite.max_features: 50, folds: 10}, stored: null}
