# River's Adaptive Random Forest; slow.
_target_: brstudy.learners.river.RiverLearner
standardise: false
classifier:
  _target_: river.forest.ARFClassifier
  n_models: 10
  grace_period: 50
  lambda_value: 6
search:
  classifier.grace_period: {type: int, low: 20, high: 300}
  classifier.lambda_value: {type: int, low: 1, high: 10}
