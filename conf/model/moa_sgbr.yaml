# MOA's Streaming Gradient Boosted Regression; slow, and needs the moa extra.
_target_: brstudy.learners.moa.MoaRegressor
standardise: false
label_scale: fixed
regressor:
  _target_: capymoa.regressor.StreamingGradientBoostedRegression
  _partial_: true
  boosting_iterations: 10
  learning_rate: 1.0
  percentage_of_features: 75
search:
  regressor.learning_rate: {type: log, low: 0.1, high: 1}
  regressor.percentage_of_features: {type: int, low: 30, high: 100}
