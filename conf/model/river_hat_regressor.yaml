# River's Hoeffding adaptive tree for a quantity, which replaces the branches that drift.
defaults: [river_ht_regressor, _self_]
regressor:
  _target_: river.tree.HoeffdingAdaptiveTreeRegressor
  drift_window_threshold: 300
search:
  regressor.drift_window_threshold: {type: int, low: 50, high: 600}
