# ABR with each of its experts silenced in turn.
defaults: [drift_types]
study:
  models: [abr, no_sharp, no_smooth, no_linear, no_network, no_logistic, no_last, no_short, no_long, equal_votes]
  seeds: 5
  notebook: ablation
  variants:
    no_sharp: {base: abr, without: [sharp_rls]}
    no_smooth: {base: abr, without: [smooth_rls]}
    no_linear: {base: abr, without: [linear_rls]}
    no_network: {base: abr, without: [network]}
    no_logistic: {base: abr, without: [logistic]}
    no_last: {base: abr, without: [last_label]}
    no_short: {base: abr, without: [short_memory]}
    no_long: {base: abr, without: [long_memory]}
    equal_votes: {base: abr, stack_lr: 1.0e-12}
