"""The files that an inspection leaves."""
