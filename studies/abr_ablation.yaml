# ABR with each of its experts silenced in turn.
study:
  datasets:
    [electricity, weather, insects, hyperplane_short, agrawal, moving_rbf, led_gradual,
     rbf_many_classes, led_runs, regions]
  models:
    - abr
    - no_history
    - no_past_trees
    - no_long_trees
    - no_short_trees
    - no_calm_trees
    - no_past_logistic
    - no_pool
    - no_label_history
    - no_sharp
    - no_smooth
    - no_linear
    - no_network
    - no_logistic
    - no_short
    - no_long
  seeds: 1
  notebook: ablation
  variants:
    no_history: {base: abr, history: false}
    no_past_trees: {base: abr, without: [past_trees]}
    no_long_trees: {base: abr, without: [long_trees]}
    no_short_trees: {base: abr, without: [short_trees]}
    no_calm_trees: {base: abr, without: [calm_trees]}
    no_past_logistic: {base: abr, without: [past_logistic]}
    no_pool: {base: abr, without: [pool]}
    no_label_history: {base: abr, without: [label_history]}
    no_sharp: {base: abr, without: [sharp_rls]}
    no_smooth: {base: abr, without: [smooth_rls]}
    no_linear: {base: abr, without: [linear_rls]}
    no_network: {base: abr, without: [network]}
    no_logistic: {base: abr, without: [logistic]}
    no_short: {base: abr, without: [short_memory]}
    no_long: {base: abr, without: [long_memory]}
