"""Turns what earlier releases stored into today's formats. No other code knows the old ones."""
