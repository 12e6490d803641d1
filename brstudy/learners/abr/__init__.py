"""Adaptive BR: least squares, gradient descent, memory and trees, stacked by their record."""

from brstudy.learners.abr.learner import ABR

__all__ = ["ABR"]
