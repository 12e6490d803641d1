# LED with nearly useless features and labels in runs of about 20.
_target_: brstudy.streams.generators.LED
n_samples: 20000
concept_length: 5000
noise: 0.4
run_length: 20
