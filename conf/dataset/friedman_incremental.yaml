# Friedman, whose function turns into the next one over 10,000 samples.
_target_: brstudy.streams.generators.Friedman
n_samples: 40000
concept_length: 10000
drift: incremental
drift_width: 10000
