"""What do many runs say together? Intervals, tests, and which setting matters."""
