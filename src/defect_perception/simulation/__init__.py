"""Rendered flights with exact truth. Positions are east, north and up from the site."""

MAX_FLIGHT_SEED = 2**31 - 1  # Training photos take seeds above it, so no flight is trained on.
