"""Which runs are needed, and who won? Grids, searches and the ledger of what is stored."""
