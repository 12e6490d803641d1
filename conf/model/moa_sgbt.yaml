# MOA's Streaming Gradient Boosted Trees; slow, and needs the moa extra.
_target_: brstudy.learners.moa.MoaLearner
classifier:
  _target_: capymoa.classifier.StreamingGradientBoostedTrees
  _partial_: true
  boosting_iterations: 100
  learning_rate: 0.0125
  percentage_of_features: 75
search:
  classifier.learning_rate: {type: log, low: 0.003, high: 0.3}
  classifier.percentage_of_features: {type: int, low: 30, high: 100}
