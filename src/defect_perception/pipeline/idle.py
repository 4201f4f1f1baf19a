"""Ends the inspection of an aircraft that stays powered between its flights, as in a dock."""

import math

from defect_perception.geometry.geodesy import Geodetic, WorldFrame

_MOVED_M = 20.0  # More than a GPS wanders.


class IdleDetector:
    """Notices a long stay in one place, after a flight."""

    def __init__(self, long_s: float) -> None:
        self._long_s, self._has_flown = long_s, False
        self._here: tuple[WorldFrame, float] | None = None  # And since when.

    def ends_the_inspection(self, place: Geodetic, now: float, is_resumed: bool) -> bool:
        """A record that `is_resumed` holds a flight that this process has not seen."""
        if not self._here or math.hypot(*self._here[0].position_of(place)) > _MOVED_M:
            self._has_flown, self._here = self._here is not None, (WorldFrame(place), now)
        return (self._has_flown or is_resumed) and now - self._here[1] > self._long_s
