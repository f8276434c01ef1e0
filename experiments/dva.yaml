question: Which of the decoupled-value attention slides' claims hold, with the same compute for every variant?
code: pfnbench.studies.dva
small:  # about 6 core-hours, of which the part feedback takes 2
  parts: [variants, feedback, residual, priors]  # the part convergence is the deciding runs of variants alone
  backbones: [transformer, cnn, rnn, lstm]
  dimensions: [1, 2, 5, 10]
  linear: [1, 10]
  wide: [50, 100]
  deciding: [5, 10]
  residual: [1, 2, 5, 10, 100]
  readings: [dva, dva_query_feedback, dva_feedback]  # of the slides, which the part feedback compares
  seeds: [0]
  deciding_seeds: [0, 1, 2]
  rates: [2.0e-3, 6.0e-3, 2.0e-2]
  minutes: {search: 0.2, grid: 1.1, wide: 2, convergence: 4, feedback: 4, feedback_wide: 6, residual: 1}
  # A short search favours rates too high for a long run to settle.
  rate_shares: {convergence: 0.4, feedback: 0.4, feedback_wide: 0.4}
  recipes:
    convergence: {optimizer.decay: cosine}
    feedback: {optimizer.decay: cosine}
    feedback_wide: {model.layers: 3}  # one layer would have no later queries
  points: null
  datasets: 64
  context_shares: [0.125, 0.25, 0.5, 1]
  training: {trainer.clock: cpu, trainer.validations: 12, trainer.validation_batches: 12}
  network: {optimizer: muon, optimizer.decay: linear, model.width: 32, model.heads: 2}
  wider_networks:  # one head must hold all the inputs
    d50: {model.width: 64, model.heads: 1, model.layers: 1, model.head_width: 32}
    d100: {model.width: 128, model.heads: 1, model.layers: 1, model.head_width: 32}
  priors:
    d1: {rows: 80, queries: 100, tables: 8, lengthscale: 0.6}
    d2: {rows: 80, queries: 100, tables: 8, lengthscale: 0.6}
    d5: {rows: 320, queries: 100, tables: 2, lengthscale: 0.6}
    d10: {rows: 400, queries: 100, tables: 2, lengthscale: 0.6}
    d50: {rows: 400, queries: 200, tables: 1, outputs: 2, lengthscale: 3.0}
    d100: {rows: 400, queries: 200, tables: 1, outputs: 2, lengthscale: 4.0}
  prior_names: [gp, jumps, compositional]
  across_priors: {model.attention: va, optimizer.lr: 6.0e-3, trainer.max_minutes: 1.5}
  powerflow_model: {prior: gp_smooth, prior.correlated: 0, prior.outputs: 16, model.width: 128, model.heads: 1,
                    model.layers: 1, model.head_width: 16, model.buckets: 16, optimizer.lr: 1.0e-3, trainer.max_minutes: 1}
  powerflow_scenarios: {suite.rows: [500]}
  slides_nll:  # read off the slides' plots
    d1: {cnn va: -2.88, transformer va: -2.64, cnn dva: -2.99, transformer dva: -3.11, rnn va: -3.06, rnn dva: -2.99,
         lstm va: -3.05, lstm dva: -2.98, transformer va linear: -2.57, transformer dva linear: -2.97}
    d2: {cnn va: -2.84, transformer va: -2.42, cnn dva: -2.78, transformer dva: -2.90}
    d5: {cnn va: -2.00, transformer va: -2.21, cnn dva: -3.40, transformer dva: -3.79}
    d10: {cnn va: -0.85, transformer va: -0.82, cnn dva: -1.49, transformer dva: -1.36, rnn va: -0.85, rnn dva: -1.12,
          lstm va: -0.85, lstm dva: -1.09, transformer va linear: -0.86, transformer dva linear: -1.18}
    d100: {transformer dva: -1.79}
  claims:
    - {claim: DVA cuts the bias by more than half at 5D and 10D, slides: NLL -0.82 to -1.36 at 10D}
    - {claim: VA fails beyond about 10D, slides: flat at -0.82 at 10D}
    - {claim: "DVA's weights decay with distance, and VA's are flat", slides: a plot at 10D}
    - {claim: With DVA the backbone hardly matters, slides: NLL -1.09 to -1.49 at 10D}
    - {claim: softmax DVA > linear DVA > softmax VA > linear VA, slides: "-1.36, -1.18, -0.82, -0.86 at 10D"}
    - {claim: 100D trains, slides: NLL -0.79 to -1.79}
    - {claim: On power flow MAE is about 1e-3 at about 80 times the speed, slides: 3.17e-3; 0.15 s against 11 s}
smoke:
  backbones: [transformer]
  dimensions: [1]
  linear: [1]
  wide: [2]
  deciding: [1]
  residual: [1]
  readings: [dva_feedback]
  deciding_seeds: [0, 1]
  rates: [1.0e-3]
  datasets: 2
  context_shares: [0.5, 1]
  training: {trainer.max_steps: 2, trainer.validations: 2, trainer.validation_batches: 1}
  priors:
    d1: {rows: 12, queries: 8, tables: 1}
    d2: {rows: 12, queries: 8, tables: 1}
  powerflow_scenarios: {suite.rows: [20], suite.test_rows: 10, suite.buses: [18]}
paper:
  seeds: [0, 1, 2]
  datasets: 256
  training: {trainer.clock: wall}
  # Training rows in all. The slides give no amount for 50D.
  points: {d1: 8.0e+7, d2: 8.0e+7, d5: 6.4e+8, d10: 8.0e+8, d50: 2.4e+9, d100: 2.4e+9}
  minutes: {search: 3, grid: 60, wide: 60, convergence: 120, feedback: 120, feedback_wide: 60, residual: 60}
  network: {model.width: 128, model.heads: 4}
  wider_networks: {d50: {model.layers: 3}, d100: {model.layers: 3}}
  across_priors: {trainer.max_minutes: 60}
  powerflow_model: {trainer.max_minutes: 60}
