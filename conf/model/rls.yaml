# BR's least-squares half, refitted on drift.
_target_: brstudy.learners.br.RLSOnly
depth: 5
width: 256
ridge: 10.0
detector: hddm_a
search:
  ridge: {type: log, low: 0.01, high: 300}
  depth: {type: int, low: 1, high: 6}
  detector: {type: categorical, choices: [hddm_a, hddm_w, none]}
