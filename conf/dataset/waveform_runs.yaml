# Waveform with labels in runs of about 30.
_target_: brstudy.streams.generators.Waveform
n_samples: 20000
concept_length: 5000
run_length: 30
