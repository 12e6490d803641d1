# Adaptive BR: both halves at once, stacked by their recent record.
_target_: brstudy.learners.abr.ABR
lr: 0.01
stack_lr: 0.1
depth: 2
width: 192
search:
  lr: {type: log, low: 0.001, high: 0.05}
  stack_lr: {type: log, low: 0.01, high: 0.5}
  depth: {type: int, low: 1, high: 3}
