# Centroids that keep travelling.
_target_: brstudy.streams.generators.RBF
n_samples: 20000
concept_length: 4000
drift: incremental
drift_width: 4000
