"""Brings the heights of a card's flights to one level, so that a defect seen in two is one.

A height above the take-off point is steady, but each flight has its own point. An altitude is
common to all, but without RTK it drifts with the weather. So each flight keeps the first, and is
shifted by what the second says of its take-off point.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import median
from typing import NamedTuple

from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import CameraPose

_SAME_TAKEOFF_M, _SHORTEST_STOP_S, _LONGEST_PAUSE_S = 1.5, 30.0, 1200.0
_CELL_DEG = 0.001
_DRIFT_M, _SAME_WEATHER_S = 5.0, 6 * 3600.0  # 1 sigma, of an altitude between flights.
_OTHER_DATUM_M = 10.0


class Heights(NamedTuple):
    above_takeoff: float | None = None
    altitude: float | None = None
    is_ellipsoidal: bool = False  # Otherwise, nobody knows what the altitude counts from.

    @property
    def takeoff_altitude(self) -> float | None:
        if self.above_takeoff is None or self.altitude is None:
            return None
        return self.altitude - self.above_takeoff


class Visit(NamedTuple):
    stamp: float | None
    place: Geodetic
    heights: Heights


class Level(NamedTuple):
    """How the heights of one flight are used."""

    datum: str = "takeoff"
    takeoff_height: float | None = 0.0  # In that datum.
    doubt_m: float = 0.0  # In how it lies against the flights near it, 1 sigma.

    def height_of(self, heights: Heights) -> tuple[float, str] | None:
        """With its datum."""
        if heights.is_ellipsoidal and heights.altitude is not None:
            return heights.altitude, "ellipsoid"
        if heights.above_takeoff is not None and self.takeoff_height is not None:
            return heights.above_takeoff + self.takeoff_height, self.datum
        return None if heights.altitude is None else (heights.altitude, "unknown")

    def widened(self, pose: CameraPose, gps_error_m: float) -> CameraPose:
        if self.doubt_m < _SAME_TAKEOFF_M / 2:
            return pose
        sigma, sigma_up = pose.sigma_m or (gps_error_m, 2 * gps_error_m)
        return replace(pose, sigma_m=(sigma, math.hypot(sigma_up, self.doubt_m)))


@dataclass(eq=False)
class _Flight:
    visits: list[Visit] = field(default_factory=list)
    takeoff_altitude: float | None = None
    is_ellipsoidal: bool = False
    level: Level = Level()  # noqa: RUF009
    cells: set[tuple[int, int]] = field(default_factory=set)

    def seconds_from(self, other: "_Flight") -> float:
        (start, end), (first, last) = (
            (x.visits[0].stamp, x.visits[-1].stamp) for x in (self, other)
        )
        return max(0.0, start - last, first - end) if start and end and first and last else math.inf


class Flights:
    def __init__(self) -> None:
        self.shifts_m: list[float] = []  # Of the take-off points that differ from a neighbour's.
        self._flights: list[_Flight] = []

    def add(self, visits: Sequence[Visit]) -> list[Level]:
        """The level of each. What was added earlier stays as it is."""
        flights: list[_Flight] = []
        flight_of: dict[int, _Flight] = {}
        for index in sorted(range(len(visits)), key=lambda index: visits[index].stamp or 0.0):
            if not flights or _has_landed(flights[-1].visits[-1], visits[index]):
                flights.append(_Flight())
            flights[-1].visits.append(visits[index])
            flight_of[index] = flights[-1]
        for flight in flights:
            _measure(flight)
        for flight in sorted(flights, key=lambda each: not each.is_ellipsoidal):
            flight.level = self._level_of(flight)
            self._flights.append(flight)
        return [flight_of[index].level for index in range(len(visits))]

    def _level_of(self, flight: _Flight) -> Level:
        if flight.is_ellipsoidal:
            return Level("ellipsoid", flight.takeoff_altitude)
        steps = list(product((-1, 0, 1), repeat=2))
        around = {(row + i, column + j) for row, column in flight.cells for i, j in steps}
        near = [x for x in self._flights if x.cells & around and x.level.takeoff_height is not None]
        if not near:
            return Level()
        other = min(near, key=flight.seconds_from)
        datum, height, doubt_m = other.level
        if (apart_s := flight.seconds_from(other)) < _SHORTEST_STOP_S:
            return other.level
        if height is None or flight.takeoff_altitude is None or other.takeoff_altitude is None:
            return Level(datum, height, math.hypot(doubt_m, _DRIFT_M))
        shift = flight.takeoff_altitude - other.takeoff_altitude
        # Two sigmas then reach from one take-off point to the other, whichever is true.
        drift = abs(shift) / 2
        if other.is_ellipsoidal and abs(shift) > _OTHER_DATUM_M:
            return Level(datum, height, math.hypot(doubt_m, drift))
        if abs(shift) > _SAME_TAKEOFF_M:
            self.shifts_m.append(shift)
        drift = min(drift, _DRIFT_M) if apart_s < _SAME_WEATHER_S else drift
        return Level(datum, height + shift, math.hypot(doubt_m, drift))


def _has_landed(before: Visit, now: Visit) -> bool:
    pause_s = now.stamp - before.stamp if now.stamp and before.stamp else _SHORTEST_STOP_S
    then, here = before.heights.takeoff_altitude, now.heights.takeoff_altitude
    has_moved = then is not None and here is not None and abs(here - then) > _SAME_TAKEOFF_M
    return pause_s > _LONGEST_PAUSE_S or (has_moved and pause_s >= _SHORTEST_STOP_S)


def _measure(flight: _Flight) -> None:
    heights = [visit.heights for visit in flight.visits]
    exact = [each for each in heights if each.is_ellipsoidal]
    known = [x for each in exact or heights if (x := each.takeoff_altitude) is not None]
    flight.takeoff_altitude, flight.is_ellipsoidal = median(known) if known else None, bool(exact)
    flight.cells = {
        (round(place.latitude / _CELL_DEG), round(place.longitude / _CELL_DEG))
        for _, place, _ in flight.visits
    }
