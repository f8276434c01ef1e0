defaults:
  - common
  - logger: wandb
  - _self_
  - suite: bundled
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
out: runs/evaluate  # the command adds a digest of its overrides, so that repeating it carries on
methods: [kernel, catboost, xgboost, lightgbm, random_forest, linear]
budgets: [0]        # seconds of tuning; 0 is the library's defaults
candidates: null    # tune by count instead, which repeats exactly
spaces: narrow      # or paper
options: {}         # +options.METHOD.SETTING=value
splits: 10          # the table is cut into this many folds ...
folds: 3            # ... and the first so many are run; null runs all
perturb:
  uninformative: [] # share of the final columns
  outliers: []      # largest factor
  drop_rows: []     # share of the training rows
  drop_features: [] # share of the columns
  missing: []       # share of the cells
threads: 1          # for every method alike
workers: null       # cores / threads
scheduler: null     # a Dask scheduler's address
device: cpu         # for PFNs; auto takes CUDA where there is one
timeout_s: 3600     # for one fit and its predictions
retry_failed: false
dry_run: false
published: false    # show the TabPFN paper's scores beside ours
