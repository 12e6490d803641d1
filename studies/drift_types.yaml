# The fast learners under abrupt, gradual, incremental and recurring drift.
study:
  datasets:
    - sea
    - sea_imbalanced
    - hyperplane_short
    - rbf_many_classes
    - waveform_runs
    - led_runs
    - agrawal
    - sine_gradual
    - led_gradual
    - hyperplane
    - moving_rbf
    - rbf_recurring
    - regions
  models: [abr, br, rls, ogd, linear, no_change, label_history]
  seeds: 10
  notebook: drift_types
