# A plane that keeps turning, under 5% label noise.
_target_: brstudy.streams.generators.Hyperplane
n_samples: 20000
concept_length: 4000
drift: incremental
drift_width: 4000
label_noise: 0.05
