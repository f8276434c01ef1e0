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
# Further sorts of table, which scm_broad draws:
interactions: 0.0  # of the labels that are children of the graph: a product of waves along a few columns
deep: 0.0        # a graph of up to 9 nodes, with the label anywhere in it
wide: 0.0        # 60 to 1,500 features, and at most 200 rows
coarse: 0.0      # counts, rounded readings and derived columns
faint: 0.0       # a signal that is nearly lost in noise
noise_free: 0.0  # of the labels that are children of the graph
amounts: 0.0     # of the numeric targets: counts, heavy tails and many zeros
trends: 0.0      # of the numeric targets: a drift in time, with queries far past the context
disguised: 0.0   # of the tables with duplicates: an id or a jitter tells the copies apart
query_gaps: 0.0  # gaps in the queries alone
