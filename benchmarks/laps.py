"""Repeats one simulated pass along a line of towers, for flights too long to render."""

SPAN_DEG = 1e-3
TRANSIT_S = 35.0  # Without it, the step to the next tower would be a GPS jump, and stop geotagging.


def lap_shift_s(lap, pass_s):
    return lap * (pass_s + TRANSIT_S)


def moved(reading, shift_s, tower):
    """The reading that much later, at a tower further north."""
    if hasattr(reading, "place"):
        latitude = reading.place.latitude + tower * SPAN_DEG
        reading = reading._replace(place=reading.place._replace(latitude=latitude))
    return reading._replace(stamp=reading.stamp + shift_s)
