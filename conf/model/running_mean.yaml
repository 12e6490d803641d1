# The mean of a quantity's labels so far.
_target_: brstudy.learners.trivial.RunningMean
