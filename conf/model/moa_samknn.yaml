# MOA's nearest neighbours with a self-adjusting memory; needs the moa extra.
_target_: brstudy.learners.moa.MoaLearner
standardise: true  # distances need a common scale
classifier:
  _target_: capymoa.classifier.SAMkNN
  _partial_: true
  k: 5
  limit: 5000
  relative_ltm_size: 0.4
search:
  classifier.k: {type: int, low: 1, high: 15}
  classifier.limit: {type: int, low: 500, high: 5000}
  classifier.relative_ltm_size: {type: float, low: 0.1, high: 0.7}
