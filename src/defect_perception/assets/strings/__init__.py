"""Places each string of a tower in 3D, and pools what every view says of its discs."""
