# Which of BR's settings matter: a space-filling design over δ, learning rate, M, m and depth.
study:
  datasets: [sine, led, rbf, waveform, stagger, mnist, weather, electricity]
  models: [br]  # conf/model/br.yaml holds the ranges; study.space replaces them
  n_points: 256
