# The settings of the attention rule and of the backbone go beside these, such as model.solver_steps for residual_dva.
architecture: row
backbone: transformer
attention: dva       # va, dva, residual_dva, dva_feedback or dva_query_feedback
similarity: softmax  # softmax, linear or rbf
width: 64
layers: 3
heads: 4
head: adaptive       # buckets placed by a predicted location and scale; or bars, which are fixed
buckets: 32
head_width: null     # twice the width; the head runs once for each query and output
