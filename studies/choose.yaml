# Tunes the fast learners on one stream, recommends one and saves it.
study:
  models: [abr, br, rls, ogd, linear, no_change, majority]
  seeds: 3
  n_trials: 16
  save_model: true
  notebook: choose
