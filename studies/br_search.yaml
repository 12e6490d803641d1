# Tunes BR's δ, learning rate, M, m and depth, and scores the winner on held-out data.
study:
  datasets: [electricity, weather, led]
  models: [br]  # conf/model/br.yaml holds the ranges; study.space replaces them
  seeds: 5
  n_trials: 40
  pruner: halving
