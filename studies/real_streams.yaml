# ABR, its rivals and the baselines on the real streams that papers use, prompt and late.
study:
  datasets: [electricity, weather, airlines, covertype, poker, nomao, insects, rialto]
  models: [abr, br, refit, linear, no_change, majority, label_history]
  variants:
    refit: {features: history}
  seeds: 1  # the intervals come from the stretches of each stream
  grid:
    trainer.label_delay: [0, 100]
  notebook: comparison
