# Fresh draws from any prior: suite=prior prior@suite.prior=jumps
defaults:
  - /prior@prior: scm
  - _self_
_target_: pfnbench.tasks.synthetic.from_prior
datasets: 32
stream: test
