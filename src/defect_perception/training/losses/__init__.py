"""The detectors' losses."""
