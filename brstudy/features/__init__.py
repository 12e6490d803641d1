"""What does a learner read? The row, scaled, and what earlier rows and labels tell of it."""
