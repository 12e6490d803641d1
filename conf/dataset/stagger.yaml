# The three classic rules over size, colour and shape.
_target_: brstudy.streams.generators.Stagger
n_samples: 30000
concept_length: 10000
