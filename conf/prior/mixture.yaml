# Add a part with +prior@prior.parts.bnn=bnn, and weigh it with +prior.weights.bnn=2.
defaults:
  - /prior@parts.smooth: gp
  - /prior@parts.jumps: jumps
  - /prior@parts.compositional: compositional
  - _self_
_target_: pfnbench.priors.mixture.MixturePrior
weights: {}
