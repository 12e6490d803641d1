# Breiman's waves; each concept permutes the columns.
_target_: brstudy.streams.generators.Waveform
n_samples: 30000
concept_length: 10000
