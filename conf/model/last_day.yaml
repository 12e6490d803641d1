# Repeats a quantity's label from the same time of the last day.
_target_: brstudy.learners.trivial.LastDay
