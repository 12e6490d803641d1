"""IADM: attention over per-layer heads, with a Fisher penalty."""

from brstudy.learners.iadm.learner import IADM

__all__ = ["IADM"]
