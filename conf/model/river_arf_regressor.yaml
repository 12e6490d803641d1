# River's Adaptive Random Forest for a quantity; slow.
_target_: brstudy.learners.river.RiverRegressor
standardise: true  # its leaves take gradient steps, which diverge on raw features
label_scale: fixed
regressor:
  _target_: river.forest.ARFRegressor
  n_models: 10
  grace_period: 50
  lambda_value: 6
search:
  regressor.grace_period: {type: int, low: 20, high: 300}
  regressor.lambda_value: {type: int, low: 1, high: 10}
