# ABR, BR, their rivals and the baselines on quantities: the papers' six files, and Friedman's drifts.
study:
  datasets:
    - bike
    - elevators
    - ailerons
    - house8l
    - fried
    - abalone
    - friedman
    - friedman_gradual
    - friedman_incremental
    - friedman_recurring
  models: [abr, abr_plain, br, rls, ogd, refit, refit_history, linear, no_change, running_mean]
  variants:
    abr_plain: {base: abr, history: false}  # the papers' learners see no history
    refit_history: {base: refit, features: history}
  seeds: 3
  notebook: comparison
