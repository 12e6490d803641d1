"""Adaptive BR: least squares and gradient descent side by side, stacked by their recent record."""

from brstudy.learners.abr.learner import ABR

__all__ = ["ABR"]
