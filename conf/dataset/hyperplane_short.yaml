# A new plane every 250 samples.
_target_: brstudy.streams.generators.Hyperplane
n_samples: 20000
concept_length: 250
n_features: 5
