question: What is each part of the kernel PFN worth, beside the untrained network and a marginal-likelihood GP?
code: pfnbench.studies.ablation
small:
  removed: [steps, steering, whitening, warp, propagation, reweighting]
  short_run: {prior: scm, model: kernel, trainer.clock: cpu, trainer.max_minutes: 5,
              trainer.validations: 1, trainer.validation_batches: 16}
  controls: [gp, lightgbm]
  cases: {suite: stress, folds: 3}
  parts: [synthetic, tables]
  synthetic: {suite: prior, suite.datasets: 80}
  pinned: dev  # the list of tables that data= must hold; null takes any folder
  tables: {suite: folder, folds: 2}
smoke:
  removed: [warp]
  short_run: {trainer.max_steps: 1, trainer.validation_batches: 1, prior.rows: [20, 30]}
  controls: [gp]
  cases: {suite.rows: 30, suite.only: [many_levels, checkerboard], folds: 1}
  parts: [tables]
  tables: {suite: bundled, suite.only: [iris], folds: 1}
paper:
  short_run: {trainer.clock: wall, trainer.max_minutes: 240, trainer.validations: 10, trainer.validation_batches: 128}
  cases: {folds: 10}
  synthetic: {suite.datasets: 1000}
  tables: {folds: 10}
