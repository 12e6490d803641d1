# BR's gradient-descent half.
_target_: brstudy.learners.br.OGDOnly
search:
  lr: {type: log, low: 0.0001, high: 0.03}
  depth: {type: int, low: 1, high: 6}
