question: How much does each method lose to uninformative features, outliers, and dropped rows or features?
code: pfnbench.studies.robustness
small:
  methods: [kernel, tabpfn_small, catboost, mlp, linear]
  variants: [[transformer, va], [transformer, dva]]
  training: {prior: scm, trainer.clock: cpu, trainer.max_minutes: 15, trainer.draws: 4, trainer.validation_batches: 128}
  # Wide enough for the widest table once 90% of its columns are uninformative.
  row_model: {optimizer: muon, optimizer.lr: 3.0e-3, optimizer.decay: linear, prior.features: [2, 210]}
  control: {model: kernel, trainer.max_minutes: 5}
  tables: {suite: tabpfn_paper, suite.max_rows: 2100, suite.max_features: 21, folds: 1}  # chosen by size alone
  levels:
    perturb.uninformative: [0.9]
    perturb.outliers: [100, 10000]
    perturb.drop_rows: [0.5, 0.75]
    perturb.drop_features: [0.5, 0.75]
smoke:
  methods: [kernel, linear]
  variants: [[transformer, dva]]
  training: {trainer.max_steps: 1, trainer.validations: 1, trainer.validation_batches: 1, prior.rows: [20, 30]}
  tables: {suite: bundled, suite.only: [iris]}
  levels: {perturb.outliers: [100], perturb.drop_rows: [0.5], perturb.drop_features: []}
paper:
  methods: [kernel, tabpfn_small, tabpfn_official, catboost, mlp, linear]
  training: {trainer.clock: wall, trainer.max_minutes: 1440}
  row_model: {prior.features: [2, 500]}
  control: {trainer.max_minutes: 240}
  tables: {suite.max_rows: 10000, suite.max_features: 50, folds: 10, threads: 8}
