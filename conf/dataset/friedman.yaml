# Friedman's regression problem; each concept reads five other features.
_target_: brstudy.streams.generators.Friedman
n_samples: 40000
concept_length: 10000
