# ADL: a network that grows and prunes its layers and units.
_target_: brstudy.learners.adl.ADL
search:
  lr: {type: log, low: 0.003, high: 0.3}
  chunk_size: {type: int, low: 20, high: 1000}
