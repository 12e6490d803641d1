"""ADL: a network that grows and prunes its layers and units."""

from brstudy.learners.adl.learner import ADL

__all__ = ["ADL"]
