"""Which tower, or which span, a place belongs to."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.assets.tower_list import Tower
from defect_perception.geometry.geodesy import Geodetic, WorldFrame, on_ellipsoid
from defect_perception.tables import number, plain_name

UNKNOWN = "unknown"
REACH_M = 15.0  # From a listed point: the cross-arm, a tension string and the list's own error.
SIGHT_M = 120.0
_LONGEST_SPAN_M, _NEIGHBOURS = 1500.0, 12
_STRING_COUNTS = ("strings", "stringcount", "numberofstrings", "insulatorstrings", "insulators")
_GROUND_HEIGHTS = tuple(x + m for x in ("elevation", "groundelevation", "ele") for m in ("", "m"))
_FEET = re.compile(r"(?i)\b(ft|feet)\b")


class TowerAssignment(NamedTuple):
    name: str  # A tower's, "A to B", or UNKNOWN.
    span: Sequence[str] = ()
    possible: Sequence[str] = ()  # Where it cannot tell: the towers that it may be on.

    def properties(self) -> dict[str, object]:
        lists = {"span": self.span, "possible_towers": self.possible}
        return {"tower": self.name} | {key: list(names) for key, names in lists.items() if names}


class Towers:
    def __init__(self, towers: Sequence[Tower]) -> None:
        from scipy.spatial import KDTree  # Slow to import.

        self.listed = list(towers)
        self.by_name = {tower.name: tower for tower in towers}
        latitudes, longitudes = np.array([(x.latitude, x.longitude) for x in towers]).T
        self._tree = KDTree(on_ellipsoid(latitudes, longitudes))

    def near(self, place: Geodetic, within_m: float) -> tuple[list[str], Floats]:
        """The nearest first, each with its metres east and north of the place."""
        origin, axes = WorldFrame(place._replace(height=0.0)).in_ecef
        distances, rows = self._tree.query(origin, _NEIGHBOURS, distance_upper_bound=within_m)
        rows = rows[np.isfinite(distances)]
        offsets = (self._tree.data[rows] - origin) @ axes[:, :2]
        return [self.listed[row].name for row in rows], offsets

    def assignment(self, place: Geodetic, error_m: float) -> TowerAssignment:
        names, offsets = self.near(place, _LONGEST_SPAN_M)
        distances = lengths(offsets)
        # Another tower is ruled out if no place within the error is nearer to it.
        is_possible = distances <= min(REACH_M + error_m, distances.min(initial=1e9) + 2 * error_m)
        if possible := names[: is_possible.sum()]:
            is_sure = len(possible) == 1 and max(distances[0], error_m) <= REACH_M
            return (
                TowerAssignment(names[0])
                if is_sure
                else TowerAssignment(UNKNOWN, possible=possible)
            )
        spans = [
            sorted((names[first], names[second]))
            for first, second in combinations(range(len(names)), 2)
            if _is_between(np.zeros(2), offsets[first], offsets[second], REACH_M + error_m)
            and _are_neighbours(offsets, first, second)
        ]
        if len(spans) == 1:
            return TowerAssignment(" to ".join(spans[0]), span=spans[0])
        return TowerAssignment(UNKNOWN)

    def along(self, eye: Geodetic, ray_enu: Floats) -> list[str]:
        """The towers that a ray passes, the nearest first."""
        names, offsets = self.near(eye, SIGHT_M)
        return [name for name, hit in zip(names, passes(ray_enu, offsets), strict=True) if hit]


def listed_strings(tower: Tower) -> int:
    """0 if the list does not say."""
    return round(_listed_number(tower, _STRING_COUNTS) or 0)


def foot_height(tower: Tower) -> float | None:
    """Above the ellipsoid, if the list gives the height of the ground."""
    if (above_sea := _listed_number(tower, _GROUND_HEIGHTS)) is None:
        return None
    from defect_perception.geometry.geoid import geoid_height  # Slow to import.

    return above_sea + geoid_height(tower.latitude, tower.longitude)


def _listed_number(tower: Tower, headings: Sequence[str]) -> float | None:
    for heading, text in tower.about.items():
        if plain_name(heading) in headings and not _FEET.search(heading):
            with suppress(ValueError):  # It stays a further column like any other.
                return number(text)
    return None


def passes(ray_enu: Floats, offsets: Floats) -> list[bool]:
    level = ray_enu[:2] / (math.hypot(*ray_enu[:2]) or 1.0)
    ahead = offsets @ level
    is_near = lengths(offsets - np.outer(ahead.clip(min=0), level)) <= REACH_M
    return list(is_near & ((ahead > 0) | is_steep(ray_enu)))


def is_steep(ray_enu: Floats) -> bool:
    return math.hypot(*ray_enu[:2]) < 0.5


def _is_between(point: Floats, start: Floats, end: Floats, aside_m: float) -> bool:
    line = end - start
    share = (point - start) @ line / (float(line @ line) or 1.0)
    return bool(0 < share < 1 and math.dist(point, start + share * line) <= aside_m)


def _are_neighbours(offsets: Floats, first: int, second: int) -> bool:
    """A list need not be in order. A span is a pair with no other tower along the way."""
    others = np.delete(offsets, (first, second), axis=0)
    aside_m = math.dist(offsets[first], offsets[second]) / 4
    start, end = offsets[first], offsets[second]
    inset = (end - start) * 0.1  # A parallel line's towers stand beside the ends.
    return not any(_is_between(other, start + inset, end - inset, aside_m) for other in others)
