"""What is known of one tower's strings. It outlives the frames, and the record keeps it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.assets import frusta
from defect_perception.discs import INSULATOR
from defect_perception.geometry.geodesy import Geodetic, WorldFrame

MARGIN_M = 3.0  # How far beyond its outermost strings a tower's head must have been in view.
TAKEOFF_ERROR_M = 3.0  # Two flights may have taken off at different heights.
_SAME_STRING_M, _LEAST_ERROR_M = 0.35, 1.2
_MOST_OF_THEM = 0.6
_MOST_FRUSTA = 600


class Doubt(NamedTuple):
    label: str
    position: Floats


@dataclass(frozen=True, eq=False)
class SurveyedString:
    numbers: tuple[int, ...]  # That which each visit gave it, by which its alerts know it.
    ends: Floats  # The tower's end first. All that follows counts from there, and from 0.
    discs: int  # 0 for an insulator without discs, which is divided as if it had some.
    read_px: tuple[float, ...]  # How wide each disc was in the views that read it; 0 if unread.
    suspect: tuple[int, ...]  # The discs with a defect, or with a sign of one.
    missing: tuple[int, ...]
    views: int
    name: str = ""


@dataclass(frozen=True, eq=False)
class Survey:
    """Positions are metres east and north of `origin`, and heights above the datum."""

    tower: str  # Empty if it is not listed.
    origin: tuple[float, float]  # Latitude and longitude.
    datum: str
    sigma_m: tuple[float, float]  # The GPS's, which shifts the whole tower alike.
    strings: tuple[SurveyedString, ...]
    doubts: tuple[Doubt, ...]
    frusta: Floats

    @cached_property
    def ends(self) -> Floats:
        return np.array([string.ends for string in self.strings])

    @cached_property
    def _frame(self) -> WorldFrame:
        return WorldFrame(Geodetic(*self.origin, 0.0))

    def position_of(self, latitude: float, longitude: float, height: float = 0.0) -> Floats:
        return np.append(self._frame.position_of(Geodetic(latitude, longitude, 0.0))[:2], height)

    def place_of(self, position: Floats) -> Geodetic:
        return self._frame.place_of(position * (1, 1, 0))._replace(height=float(position[2]))


class Alignment(NamedTuple):
    shift: Floats  # From the second survey's positions to the first's.
    pairs: dict[int, int]  # For each string of the second that the first has too, which that is.


def align(first: Survey, second: Survey) -> Alignment | None:
    """The shift, within the errors of the GPS, that puts most strings on each other."""
    errors = 2.5 * np.hypot(first.sigma_m, second.sigma_m) + _LEAST_ERROR_M
    errors[1] += TAKEOFF_ERROR_M * (first.datum != "ellipsoid")
    errors[1] = errors[1] if first.datum == second.datum else math.inf
    given = first.position_of(*second.origin)
    apart = first.ends.mean(axis=1)[:, None] - second.ends.mean(axis=1) - given
    shifts = apart[(lengths(apart[..., :2]) < errors[0]) & (np.abs(apart[..., 2]) < errors[1])]
    guesses = []
    for shift in shifts[np.argsort(lengths(shifts))[:200]]:
        shift = apart[lengths(apart - shift) < 2 * _SAME_STRING_M].mean(axis=0)
        misses = lengths(apart - shift)
        pairs = {
            column: int(row)
            for column, row in enumerate(misses.argmin(axis=0))
            if misses[row, column] < _SAME_STRING_M and misses[row].argmin() == column
        }
        guesses.append(Alignment(given + shift, pairs))
    best = max(guesses, key=lambda each: len(each.pairs), default=Alignment(given, {}))
    if errors[0] < 1.5 * _LEAST_ERROR_M:  # Then the nearest is right, even if none pairs.
        return best
    is_unique = all(len(x.pairs) < len(best.pairs) or x.pairs == best.pairs for x in guesses)
    needed = max(2, _MOST_OF_THEM * min(len(first.strings), len(second.strings)))
    return best if is_unique and len(best.pairs) >= needed else None


def merged(first: Survey, second: Survey) -> Survey:
    """Two visits to a tower. If their strings cannot be paired, the one with more stands."""
    if len(second.strings) > len(first.strings):
        first, second = second, first
    # An insulator that the lesser could not place is taken to be one that the other has.
    is_lesser = len(second.strings) < len(first.strings)
    doubts = [x for x in second.doubts if not (is_lesser and x.label == INSULATOR)]
    strings, views = list(first.strings), first.frusta
    if alignment := align(first, second):
        shift = alignment.shift
        for index, string in enumerate(second.strings):
            if (own := alignment.pairs.get(index)) is None:
                strings.append(replace(string, ends=string.ends + shift))
            else:
                strings[own] = _both(strings[own], string)
        views = np.vstack([views, frusta.moved(second.frusta, np.eye(3), shift)])
    else:
        shift = first.position_of(*second.origin)
        doubts += [Doubt("defect", x.ends.mean(axis=0)) for x in second.strings if x.suspect]
    moved = (Doubt(label, position + shift) for label, position in doubts)
    new = [x for x in moved if all(math.dist(x[1], old[1]) > 1 for old in first.doubts)]
    return replace(
        first,
        strings=tuple(strings),
        doubts=(*first.doubts, *new),
        frusta=views[:: math.ceil(len(views) / _MOST_FRUSTA)],
    )


def _both(one: SurveyedString, other: SurveyedString) -> SurveyedString:
    one, other = sorted((one, other), key=lambda each: -each.views)
    last = len(one.read_px) - 1
    is_alike = len(other.read_px) == len(one.read_px)
    return replace(
        one,
        numbers=one.numbers + other.numbers,
        read_px=tuple(map(max, one.read_px, other.read_px)) if is_alike else one.read_px,
        suspect=tuple(sorted({min(disc, last) for disc in one.suspect + other.suspect})),
        missing=one.missing or tuple(disc for disc in other.missing if disc <= last),
        views=one.views + other.views,
    )
