# A fixed chessboard, of which five regions take turns.
_target_: brstudy.streams.generators.Regions
n_samples: 20000
concept_length: 1000
drift: recurring
n_concepts: 5
