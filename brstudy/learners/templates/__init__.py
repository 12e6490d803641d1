"""Bases that the bundled learners share."""
