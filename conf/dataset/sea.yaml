# A threshold that jumps, under 10% label noise.
_target_: brstudy.streams.generators.SEA
n_samples: 20000
concept_length: 5000
label_noise: 0.1
