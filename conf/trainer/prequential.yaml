# Predict each sample, then learn it.
window: 100
max_samples: null
label_delay: 0
score_from: 0
