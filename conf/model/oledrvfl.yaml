# OLedRVFL: an ensemble of least-squares heads, one per frozen layer.
_target_: brstudy.learners.random_features.OLedRVFL
depth: 5
search:
  ridge: {type: log, low: 0.001, high: 100}
  depth: {type: int, low: 1, high: 5}
