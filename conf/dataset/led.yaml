# Seven noisy segments among 24 columns, which each concept permutes.
_target_: brstudy.streams.generators.LED
n_samples: 20000
concept_length: 5000
noise: 0.02
