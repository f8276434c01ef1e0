question: Which backbone and attention rule suit a row PFN on real tables?
training: {prior: scm, optimizer: muon, optimizer.lr: 3.0e-3, optimizer.decay: linear, model.solver_steps: 24,
           trainer.draws: 4, trainer.clock: cpu, trainer.max_minutes: 15}
sweep:
  - {model.backbone: [transformer, cnn, rnn, lstm], model.attention: [va, dva]}
  - {model.backbone: [transformer], model.attention: [residual_dva]}
methods: [catboost, xgboost, lightgbm, random_forest, linear, svm, mlp]
suites:
  benchmark: {suite: tabpfn_paper, suite.max_rows: 2600, suite.max_features: 100, budgets: [0, 30]}
