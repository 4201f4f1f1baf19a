"""Tracks, the map of defects, and alerts."""
