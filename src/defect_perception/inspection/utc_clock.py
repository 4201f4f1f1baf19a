"""The true time of a stamp. A computer without a network boots with a wrong clock."""

import time

from defect_perception.geometry.poses import GpsTime

_EARLIEST_UTC = 1e9  # Stamps before 2001 count from a boot or a simulation's start.
_SAME_CLOCK_S = 600.0


class UtcClock:
    def __init__(self) -> None:
        self._last: tuple[GpsTime, float] | None = None  # And when it came, on the steady clock.

    def add(self, reading: GpsTime) -> None:
        """May be called from another thread."""
        if reading.utc > _EARLIEST_UTC:
            self._last = reading, time.monotonic()

    def gps_now(self) -> float | None:
        last = self._last
        return last[0].utc + time.monotonic() - last[1] if last else None

    def utc_of(self, stamp: float | None) -> float | None:
        if (last := self._last) and stamp and abs(stamp - last[0].stamp) < _SAME_CLOCK_S:
            return stamp + last[0].utc - last[0].stamp
        return self.gps_now() or (stamp if (stamp or 0) > _EARLIEST_UTC else None)
