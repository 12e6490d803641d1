# SEA with the second class thinned twentyfold.
_target_: brstudy.streams.generators.SEA
n_samples: 20000
concept_length: 5000
imbalance: 20
label_noise: 0.01
