_target_: pfnbench.baselines.external.External
classifier: tabpfn.TabPFNClassifier
regressor: tabpfn.TabPFNRegressor
preprocessing: native
params:
  ignore_pretraining_limits: true
