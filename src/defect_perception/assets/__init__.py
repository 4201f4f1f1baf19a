"""Towers, and how well each has been seen."""
