# Races the fast learners on one stream, recommends one and saves it.
study:
  models:
    - abr
    - abr_plain
    - refit
    - refit_history
    - br
    - br_history
    - linear
    - linear_history
    - rls
    - ogd
    - no_change
    - majority
    - label_history
    - running_mean
    - last_day
    - last_week
    - last_year
  variants:
    abr_plain: {base: abr, history: false}
    refit: {base: refit, growth: auto}
    refit_history: {base: refit, growth: auto, features: history}
    br_history: {base: br, features: history}
    linear_history: {base: linear, features: history}
  objective: loss  # the log loss, or the RMSE of a quantity
  seeds: auto
  race: true
  incumbent: abr
  n_trials: auto
  pruner: halving
  check_fraction: 0.5
  save_model: true
  notebook: choose
