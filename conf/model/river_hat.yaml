# River's Hoeffding adaptive tree, which replaces the branches that drift.
defaults: [river_ht, _self_]
classifier:
  _target_: river.tree.HoeffdingAdaptiveTreeClassifier
  drift_window_threshold: 300
search:
  classifier.drift_window_threshold: {type: int, low: 50, high: 600}
