# Repeats a quantity's label from the same time of the last year.
_target_: brstudy.learners.trivial.LastYear
