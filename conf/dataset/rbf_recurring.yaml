# Three RBF concepts that take turns.
_target_: brstudy.streams.generators.RBF
n_samples: 20000
concept_length: 2000
drift: recurring
n_concepts: 3
