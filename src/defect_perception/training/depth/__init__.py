"""Training and exporting the depth models."""
