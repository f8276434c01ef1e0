question: How long do fitting, predicting and training take, and how much memory do they need?
code: pfnbench.studies.speed
small:
  parts: [cpu]  # or any of sizes, real_tables, interfaces, throughput, overhead, report, encoding; gpu needs CUDA
  threads: 2
  repeats: 3
  sizes:  # 0 classes is regression
    - {rows: 1000, features: 20, classes: 2, methods: [kernel, tabpfn_small, catboost, lightgbm]}
    - {rows: 10000, features: 20, classes: 2, methods: [kernel, catboost, lightgbm]}
    - {rows: 10000, features: 100, classes: 2, methods: [kernel, catboost, lightgbm]}
    - {rows: 100000, features: 20, classes: 2, methods: [kernel, catboost, lightgbm]}
    - {rows: 1000000, features: 20, classes: 2, methods: [kernel, lightgbm]}
    - {rows: 3000, features: 20, classes: 1500, methods: [kernel]}
  real_folds: 3
  interfaces:
    demo: true  # in a clone
    file_rows: [500, 30000]
    fitted: [{rows: 500, queries: 10000}, {rows: 10000, queries: 100000}]
  training: {trainer.max_steps: 12, trainer.draws: 4, trainer.validations: 2, trainer.validation_batches: 1}
  models:
    kernel: {prior: scm, model: kernel}
    two_stream: {prior: scm_batched, model: two_stream, prior.final_rows: null, trainer.draws: 3}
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
smoke:
  repeats: 1
  threads: 1
  interfaces: {demo: false, file_rows: [], fitted: [{rows: 30, queries: 10}]}
  sizes: [{rows: 50, features: 6, classes: 2, methods: [kernel]}]
  training: {trainer.max_steps: 2, trainer.draws: 1, prior.rows: [20, 30]}
  overhead: {methods: [mean], tables: [diabetes], cells: 2}
  report_cells: 400
  encoded_rows: [200]
paper:
  threads: 8
  real_folds: 10
  training: {trainer.max_steps: 500}
