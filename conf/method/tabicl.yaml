_target_: pfnbench.baselines.external.External
classifier: tabicl.TabICLClassifier
preprocessing: native
