# LED at the customary 10% noise, with gradual drift.
_target_: brstudy.streams.generators.LED
n_samples: 20000
concept_length: 5000
drift: gradual
drift_width: 2000
noise: 0.1
