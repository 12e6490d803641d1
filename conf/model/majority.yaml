# Predicts the most frequent label so far.
_target_: brstudy.learners.trivial.Majority
