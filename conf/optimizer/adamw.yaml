name: adamw
lr: 2.0e-3
weight_decay: 0.01
warmup: 0.03       # share of the budget
decay: cosine      # or linear: flat for 30% of the budget, then straight to zero
clip: 1.0
point_weight: 0.0  # share of the regression loss that scores the mean alone
regression_weight: 1.0  # against classification
