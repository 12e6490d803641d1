# Repeats a quantity's label from the same time of the last week.
_target_: brstudy.learners.trivial.LastWeek
