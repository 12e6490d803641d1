# Friedman, with each concept phased in over 4,000 samples.
_target_: brstudy.streams.generators.Friedman
n_samples: 40000
concept_length: 10000
drift: gradual
drift_width: 4000
