# Forecasts from the earlier labels alone: their shares, runs and cycles.
_target_: brstudy.learners.label_history.LabelHistory
