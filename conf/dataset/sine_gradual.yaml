# Sine, with each concept phased in over 2,000 samples.
_target_: brstudy.streams.generators.Sine
n_samples: 20000
concept_length: 5000
drift: gradual
drift_width: 2000
