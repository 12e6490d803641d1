# OS-ELM: a least-squares head on frozen sigmoid layers.
_target_: brstudy.learners.random_features.OSELM
search:
  ridge: {type: log, low: 0.001, high: 100}
  depth: {type: int, low: 1, high: 5}
