"""Recorded inputs: photos, video and bags."""
