"""The small-target detector for crew safety."""
