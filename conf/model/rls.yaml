# BR's least-squares half, refitted on drift.
_target_: brstudy.learners.br.RLSOnly
search:
  ridge: {type: log, low: 0.01, high: 300}
  depth: {type: int, low: 1, high: 6}
  detector: {type: categorical, choices: [hddm_a, hddm_w, none]}
