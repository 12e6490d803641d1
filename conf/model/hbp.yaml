# Hedge backpropagation.
_target_: brstudy.learners.hbp.HBP
search:
  lr: {type: log, low: 0.0003, high: 0.1}
  depth: {type: int, low: 2, high: 20}
  discount: {type: float, low: 0.9, high: 0.999}
