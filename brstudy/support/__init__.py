"""Helpers that every layer uses: paths, hashes, dotted keys, and objects built from settings."""
