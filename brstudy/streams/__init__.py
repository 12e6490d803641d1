"""Labelled streams: generators, public datasets and users' files."""
