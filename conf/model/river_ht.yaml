# River's Hoeffding tree.
_target_: brstudy.learners.river.RiverLearner
classifier:
  _target_: river.tree.HoeffdingTreeClassifier
  grace_period: 200
  delta: 1.0e-07
  tau: 0.05
search:
  classifier.grace_period: {type: int, low: 20, high: 400}
  classifier.delta: {type: log, low: 1.0e-08, high: 0.1}
  classifier.tau: {type: log, low: 0.01, high: 0.3}
