question: Do the shipped models beat the default baselines on the tables that design choices are made on?
code: pfnbench.studies.dev
small:
  methods: [kernel, tabpfn_small, catboost, xgboost, lightgbm, random_forest, linear, gp]
  untrained: true
  pinned: dev  # the list of tables that data= must hold; null takes any folder
  tables: {suite: folder, folds: 3}
smoke:
  methods: [kernel, linear]
  tables: {suite: bundled, suite.only: [iris, diabetes], folds: 1}
paper:
  tables: {folds: 10, budgets: [0, 300]}
