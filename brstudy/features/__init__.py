"""What does a learner read in place of the raw row?"""
