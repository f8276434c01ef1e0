# Keeps Hydra's own files inside `out`, and gives each job of a sweep a numbered folder there.
hydra:
  run:
    dir: ${out}
  sweep:
    dir: ${out}
    subdir: ${hydra.job.num}
  output_subdir: null
  job:
    chdir: false
seed: 0
plugins: []  # your modules that register parts
