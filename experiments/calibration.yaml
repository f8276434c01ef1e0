question: Are the kernel PFN's means unbiased, and do its intervals cover, on every sort of table?
code: pfnbench.studies.calibration
small:
  methods: [kernel]
  suites:
    sweep: {suite: calibration, folds: null}
smoke:
  suites:
    sweep: {suite.only: [rows 15, target rare counts], folds: 2}
paper:
  suites:
    sweep: {suite.mixed: 200, suite.rows_per_case: 20000}
