# OS-ELM: a least-squares head on frozen sigmoid layers.
_target_: brstudy.learners.random_features.OSELM
depth: 1
width: 256
ridge: 0.01
search:
  ridge: {type: log, low: 0.001, high: 100}
  depth: {type: int, low: 1, high: 5}
