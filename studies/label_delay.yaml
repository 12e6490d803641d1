# What late labels cost each learner.
study:
  datasets: [electricity, weather, rbf]
  models: [abr, br, linear, no_change]
  seeds: 5
  grid:
    trainer.label_delay: [0, 1, 48, 336]
