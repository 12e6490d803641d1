"""Writes findings, tables and figures as HTML, and a notebook's outputs as one page."""
