# Online logistic or linear regression.
_target_: brstudy.learners.linear.Linear
search:
  lr: {type: log, low: 0.001, high: 3}
