# MOA's Adaptive Random Forest; slow, and needs the moa extra.
_target_: brstudy.learners.moa.MoaLearner
classifier:
  _target_: capymoa.classifier.AdaptiveRandomForestClassifier
  _partial_: true
  ensemble_size: 100
  max_features: 0.6
  lambda_param: 6.0
search:
  classifier.max_features: {type: float, low: 0.3, high: 1}
  classifier.lambda_param: {type: float, low: 1, high: 10}
