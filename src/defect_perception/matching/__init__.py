"""Refines the poses of photos by matching their pictures."""
