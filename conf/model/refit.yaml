# LightGBM's boosted trees, fitted anew on a schedule.
_target_: brstudy.learners.refit.Refit
search:
  window: {type: categorical, choices: [500, 2000, 8000, 20000]}
  lr: {type: log, low: 0.03, high: 0.3}
  n_leaves: {type: int, low: 4, high: 63}
  min_leaf: {type: int, low: 5, high: 100}
