# The paper's table of accuracy against the stability threshold δ.
study:
  datasets: [sine, led, rbf, waveform, stagger, mnist, weather, electricity]
  models: [br]
  seeds: 10
  grid:
    model.delta: [2, 5, 7, 10]
