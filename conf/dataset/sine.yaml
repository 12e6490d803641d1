# Two sine boundaries, each followed by its reverse.
_target_: brstudy.streams.generators.Sine
n_samples: 40000
concept_length: 10000
