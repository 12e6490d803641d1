"""Which runs are needed, and who won? Grids, searches and the tracker of what is stored."""
