"""Model folders, back ends and the detector."""
