# MOA's Adaptive Random Forest for a quantity; slow, and needs the moa extra.
_target_: brstudy.learners.moa.MoaRegressor
standardise: false
label_scale: fixed
regressor:
  _target_: capymoa.regressor.AdaptiveRandomForestRegressor
  _partial_: true
  ensemble_size: 100
  max_features: 0.6
  lambda_param: 6.0
search:
  regressor.max_features: {type: float, low: 0.3, high: 1}
  regressor.lambda_param: {type: float, low: 1, high: 10}
