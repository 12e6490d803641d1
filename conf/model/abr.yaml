# Adaptive BR: both halves at once, stacked by their recent record.
_target_: brstudy.learners.abr.ABR
search:
  lr: {type: log, low: 0.001, high: 0.05}
  stack_lr: {type: log, low: 0.01, high: 0.5}
  depth: {type: int, low: 1, high: 3}
