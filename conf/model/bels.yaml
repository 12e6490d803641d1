# BELS: a broad ensemble of ridge heads, trained in chunks.
_target_: brstudy.learners.bels.BELS
search:
  chunk_size: {type: categorical, choices: [2, 5, 10, 20, 50]}
  n_enhancements: {type: categorical, choices: [1, 50]}
  scale_rows: {type: categorical, choices: [false, true]}
