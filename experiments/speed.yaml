question: How long do fitting, predicting and training take, and how much memory do they need?
code: pfnbench.studies.speed
small:
  parts: [cpu]  # or any of sizes, real_tables, throughput, overhead, report, encoding; gpu needs CUDA
  threads: 2
  sizes:  # 0 classes is regression
    - {rows: 1000, features: 20, classes: 2, methods: [kernel, tabpfn_small, catboost]}
    - {rows: 10000, features: 20, classes: 2, methods: [kernel, catboost]}
    - {rows: 10000, features: 100, classes: 2, methods: [kernel, catboost]}
    - {rows: 10000, features: 100, classes: 0, methods: [kernel, catboost]}
    - {rows: 10000, features: 500, classes: 10, methods: [kernel]}
    - {rows: 20000, features: 20, classes: 0, methods: [kernel]}
  training: {trainer.max_steps: 12, trainer.draws: 4, trainer.validations: 1, trainer.validation_batches: 1}
  models:
    kernel: {prior: scm, model: kernel}
    tabpfn: {prior: scm_small, model: tabpfn}
    transformer va: {prior: scm, model.attention: va}
    transformer dva: {prior: scm}
    transformer residual_dva: {prior: scm, model.attention: residual_dva}
    cnn dva: {prior: scm, model: cnn}
    rnn dva: {prior: scm, model: rnn}
    lstm dva: {prior: scm, model: lstm}
  overhead: {methods: [linear, lightgbm, kernel], tables: [breast_cancer, diabetes], cells: 100}
  report_cells: 100000
  encoded_rows: [10000, 100000, 1000000]
  gpu_training: {trainer.max_steps: null, trainer.max_minutes: 0.08, trainer.validations: 2, trainer.workers: 12}
  gpu_models:
    kernel: {prior: scm, model: kernel}
    tabpfn: {prior: scm_small, model: tabpfn}
    tabpfn 32 tables: {prior: scm_small, model: tabpfn, prior.tables: 32}
    transformer dva 32 tables: {prior: scm, prior.tables: 32}
    tabpfn_paper: {prior: scm_paper, model: tabpfn_paper}
smoke:
  sizes: [{rows: 50, features: 6, classes: 2, methods: [kernel]}]
  training: {trainer.max_steps: 1, trainer.draws: 1, prior.rows: [20, 30]}
  overhead: {methods: [mean], tables: [diabetes], cells: 2}
  report_cells: 400
  encoded_rows: [200]
  gpu_training: {trainer.max_steps: 2, trainer.workers: 0}
paper:
  threads: 8
  training: {trainer.max_steps: 500}
