defaults:
  - dataset: sine
  - model: br
  - features: none
  - trainer: prequential
  - executor: local
  - _self_

name: adhoc
seed: 0        # the first of study.seeds
workers: null  # all usable cores
report: true   # false skips the notebook; runs.csv is always written
reuse: true    # false computes a run even if another study has it

study:
  datasets: null  # the one chosen by dataset=
  models: null    # the one chosen by model=
  variants: {}
  seeds: 1
  grid: {}
  n_trials: null  # a number makes the study a search
  n_points: null  # a number makes it a space-filling design
  space: {}       # each model's own
  objective: null  # accuracy, or rmse for a quantity
  sampler: tpe
  pruner: none
  batch_size: 4
  time_budget: null  # seconds, or a duration; the same command then goes on
  shared: false      # true tunes one setting for all datasets
  race: false        # true drops the learners that are clearly behind, and tunes few
  incumbent: null    # a model that wins unless another is clearly better
  tuning_fraction: 0.3
  check_fraction: null  # of the held-out part, kept from the choice of a winner
  save_model: false
  notebook: null  # the one that suits the study
