architecture: row
backbone: transformer
attention: dva       # va, dva or residual_dva
similarity: softmax  # softmax, linear or rbf
width: 64
layers: 3
heads: 4
head: adaptive       # buckets placed by a predicted location and scale; or bars, which are fixed
buckets: 32
head_width: null     # twice the width; the head runs once for each query and output
solver_steps: 64     # residual_dva only
solver_heads: 1      # residual_dva only
low_rank: false      # residual_dva with rbf only: far fewer steps and a cheaper head, for smooth functions
