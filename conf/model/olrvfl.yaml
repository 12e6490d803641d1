# OLRVFL: OS-ELM whose head also reads the inputs.
_target_: brstudy.learners.random_features.OLRVFL
search:
  ridge: {type: log, low: 0.001, high: 100}
  depth: {type: int, low: 1, high: 5}
