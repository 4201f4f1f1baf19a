"""Labelled photos, and the batches that are drawn from them."""
