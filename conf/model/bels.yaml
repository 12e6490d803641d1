# BELS: a broad ensemble of ridge heads, trained in chunks.
_target_: brstudy.learners.bels.BELS
chunk_size: 20
group_size: 5      # N1
n_groups: 5        # N2
n_enhancements: 50 # N3
scale_rows: false
search:
  chunk_size: {type: categorical, choices: [2, 5, 10, 20, 50]}
  n_enhancements: {type: categorical, choices: [1, 50]}
  scale_rows: {type: categorical, choices: [false, true]}
