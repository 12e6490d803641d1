"""Reads a user's own file as a stream."""
