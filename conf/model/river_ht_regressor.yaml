# River's Hoeffding tree for a quantity.
_target_: brstudy.learners.river.RiverRegressor
standardise: true  # its leaves take gradient steps, which diverge on raw features
label_scale: fixed
regressor:
  _target_: river.tree.HoeffdingTreeRegressor
  grace_period: 200
  delta: 1.0e-07
  tau: 0.05
search:
  regressor.grace_period: {type: int, low: 20, high: 400}
  regressor.delta: {type: log, low: 1.0e-08, high: 0.1}
  regressor.tau: {type: log, low: 0.01, high: 0.3}
