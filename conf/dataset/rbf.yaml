# Random labelled centroids, drawn anew for each concept.
_target_: brstudy.streams.generators.RBF
n_samples: 40000
concept_length: 10000
n_features: 10
n_classes: 5
n_centroids: 50
