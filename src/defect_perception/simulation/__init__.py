"""Rendered flights with exact truth. Positions are east, north and up from the site."""
