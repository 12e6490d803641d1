"""Trained learners that are saved with their preprocessing."""
