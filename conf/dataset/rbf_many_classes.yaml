# RBF with 25 classes.
_target_: brstudy.streams.generators.RBF
n_samples: 20000
concept_length: 5000
n_classes: 25
n_centroids: 100
