# Least squares after a drift, gradient descent once stable.
_target_: brstudy.learners.br.BR
search:
  delta: {type: float, low: 1, high: 15}
  lr: {type: log, low: 0.0001, high: 0.03}
  block_size: {type: int, low: 20, high: 300}
  n_blocks: {type: int, low: 2, high: 10}
  depth: {type: int, low: 1, high: 6}
