"""Configuration, grids and searches, and the workers that run them."""
