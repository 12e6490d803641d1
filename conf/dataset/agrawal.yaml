# Loan rules that replace one another gradually.
_target_: brstudy.streams.generators.Agrawal
n_samples: 20000
concept_length: 4000
drift: gradual
drift_width: 1000
