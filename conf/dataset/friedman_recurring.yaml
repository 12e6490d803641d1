# Three Friedman concepts that take turns.
_target_: brstudy.streams.generators.Friedman
n_samples: 40000
concept_length: 4000
drift: recurring
n_concepts: 3
