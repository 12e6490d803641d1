# River's Leveraging Bagging of Hoeffding trees; slow.
_target_: brstudy.learners.river.RiverLearner
classifier:
  _target_: river.ensemble.LeveragingBaggingClassifier
  model:
    _target_: river.tree.HoeffdingTreeClassifier
    grace_period: 200
  n_models: 10
  w: 6
  adwin_delta: 0.002
search:
  classifier.model.grace_period: {type: int, low: 20, high: 400}
  classifier.w: {type: int, low: 1, high: 10}
  classifier.adwin_delta: {type: log, low: 0.0001, high: 0.1}
