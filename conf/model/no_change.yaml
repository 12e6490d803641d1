# Repeats the last label.
_target_: brstudy.learners.trivial.NoChange
