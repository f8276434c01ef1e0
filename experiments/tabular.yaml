question: How do the tabular PFNs compare with default and tuned baselines on the TabPFN paper's tables?
code: pfnbench.studies.tabular
small:
  parts: [published, default, tuned, agreement]
  pfns: [kernel, tabpfn_small]
  baselines: [catboost, xgboost, lightgbm, random_forest, linear, svm, mlp]
  untuned: [gp, mean]
  tables: {suite: tabpfn_paper, folds: 3}
  tuning: {suite.max_rows: 2600, budgets: [0, 30]}
  published_folds: 10
smoke:
  baselines: [linear]
  tables: {suite: bundled, suite.only: [iris, diabetes], folds: 1}
  tuning: {budgets: [0], candidates: 2}
  published_folds: 1
paper:
  pfns: [kernel, tabpfn_small, tabpfn_official]
  tables: {folds: 10, threads: 8, spaces: paper, timeout_s: 14400}
  tuning: {suite.max_rows: 10000, budgets: [0, 30, 60, 300, 900, 3600, 14400]}
