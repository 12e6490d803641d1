# The row, and what earlier rows and labels tell of it.
kind: history
