# River's Streaming Random Patches; slow.
_target_: brstudy.learners.river.RiverLearner
classifier:
  _target_: river.ensemble.SRPClassifier
  n_models: 10
  subspace_size: 0.6
  lam: 6
search:
  classifier.subspace_size: {type: float, low: 0.3, high: 0.95}
  classifier.lam: {type: int, low: 1, high: 10}
