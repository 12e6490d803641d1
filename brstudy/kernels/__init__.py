"""Compiled numerical steps that the learners share."""
