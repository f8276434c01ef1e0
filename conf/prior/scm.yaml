_target_: pfnbench.priors.scm.SCMPrior
rows: [50, 1000]
features: [2, 100]
sizes: log_uniform  # or paper: uniform rows, Beta(0.95, 8) features
max_cells: 16000
queries: 192
tables: 1
max_classes: 10
# Shares of the tables:
classification: 0.5
tiny: 0.05
irrelevant: 0.2
outliers: 0.12
missing: 0.2
duplicates: 0.06
shifted: 0.03
mixtures: 0.15  # of the labels that are children of the graph
