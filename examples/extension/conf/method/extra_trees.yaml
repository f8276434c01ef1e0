_target_: pfnbench.baselines.external.External
classifier: sklearn.ensemble.ExtraTreesClassifier
regressor: sklearn.ensemble.ExtraTreesRegressor
params: {n_estimators: 50}
search:
  min_samples_leaf: [1, 2, 5]
  max_features: {uniform: [0.3, 0.7]}
