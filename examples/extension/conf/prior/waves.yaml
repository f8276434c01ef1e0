_target_: my_parts.WavePrior
features: 2
rows: 40
frequency: 4.0
scaling: context
