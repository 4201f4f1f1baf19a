"""Sums up a map of strings as a survey of each tower in it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from defect_perception.arrays import Floats, lengths
from defect_perception.assets import frusta
from defect_perception.assets.strings.keyframes import Verdict
from defect_perception.assets.strings.mapped_string import MappedString
from defect_perception.assets.strings.pooling import Loose, doubtful_places
from defect_perception.assets.strings.string_map import StringMap
from defect_perception.assets.survey import MARGIN_M, Doubt, Survey, SurveyedString
from defect_perception.assets.towers import REACH_M, Towers
from defect_perception.discs import INSULATOR, DiscState
from defect_perception.geometry.geodesy import WorldFrame

_SAME_TOWER_M = 12.0
_OFF_ITS_POINT_M = 10.0  # Further out, it may be a tower of a line that is not listed.
_STILLS_TO_READ, _FRAMES_TO_READ = 2, 3
_IS_MISSING, _SELDOM = 0.4, 0.2
_STEEP, _OFF_CENTRE = 0.6, 0.25
_ONE_SIDE_DEG, _ANY_SIDE_DEG = 60, 180
_LEAST_INSULATOR_M, _WIDTH_M = 0.1, (0.16, 0.33)
_SAME_DOUBT_M = 1.0
_FURTHER_ARMS_M = (7.0, 7.0, 6.0)


def surveys_of(
    visit: StringMap, world: WorldFrame, towers: Towers | None, datum: str, sigma_m: Sequence[float]
) -> Iterator[Survey]:
    views = np.array([frame.frustum for frame in visit.frames])
    real = [string for string in visit.strings if not _is_a_phantom(string, views)]
    for tower, strings in _by_tower(real, world, towers):
        ends = np.array([string.ends for string in strings])
        centre = ends.mean(axis=(0, 1))
        place = world.place_of(centre)
        turn = world.axes_at(place)
        shift = np.array([0, 0, place.height]) - centre @ turn
        around = np.array([ends.min(axis=(0, 1)) - MARGIN_M, ends.max(axis=(0, 1)) + MARGIN_M])
        yield Survey(
            tower=tower,
            origin=(place.latitude, place.longitude),
            datum=datum,
            sigma_m=(sigma_m[0], sigma_m[1]),
            strings=tuple(_surveyed(string, real, turn, shift) for string in strings),
            doubts=tuple(Doubt(x, at @ turn + shift) for x, at in _doubts(visit, real, around)),
            frusta=frusta.moved(views, turn, shift),
        )


def _is_a_phantom(string: MappedString, views: Floats) -> bool:
    """From a few directions, a piece of the lattice passes for a rod."""
    if string.discs or any(x.verdict is not Verdict.REFUTED for x in string.findings):
        return False
    chances = frusta.is_in_view(views, string.ends).all(axis=1).sum()
    return bool(len(string.views) < _SELDOM * chances)


def _by_tower(
    strings: Sequence[MappedString], world: WorldFrame, towers: Towers | None
) -> Iterator[tuple[str, list[MappedString]]]:
    """Strings that belong to no listed tower are grouped by distance."""
    groups: dict[str, list[MappedString]] = defaultdict(list)
    for string in strings:
        names = towers.near(world.place_of(string.ends.mean(axis=0)), REACH_M)[0] if towers else []
        groups[names[0] if names else ""].append(string)
    for name, own in groups.items():
        centres = np.array([string.ends.mean(axis=0)[:2] for string in own])
        count, parts = connected_components(lengths(centres[:, None] - centres) < _SAME_TOWER_M)
        for part in range(count):
            members = [string for string, x in zip(own, parts, strict=True) if x == part]
            middle = np.mean([string.ends for string in members], axis=(0, 1))
            is_its = towers and name in towers.near(world.place_of(middle), _OFF_ITS_POINT_M)[0]
            yield name if is_its else "", members


def _surveyed(
    string: MappedString, neighbours: Sequence[MappedString], turn: Floats, shift: Floats
) -> SurveyedString:
    table, discs = string.table(neighbours), string.discs
    needed = _STILLS_TO_READ if string.views[0].frame.is_still else _FRAMES_TO_READ
    # An insulator without discs must be wholly visible, and a string must have been counted.
    px = table.px if discs else table.px * table.is_whole[:, None]
    read_px = np.sort(px, axis=0)[-min(needed, len(px))] * table.is_whole.any()
    is_missing = (table.states == DiscState.MISSING) & (px > 0)
    open_findings = [x.index for x in string.findings if x.verdict is not Verdict.REFUTED]
    is_suspect = np.isin(range(len(read_px)), open_findings)
    is_missing = is_missing.sum(axis=0) > _IS_MISSING * (px > 0).sum(axis=0)
    order = slice(None, None, -1 if string.is_reversed else 1)
    return SurveyedString(
        numbers=(string.number,),
        ends=string.ends[order] @ turn + shift,
        discs=discs,
        read_px=tuple(read_px[order].round(1).tolist()),
        suspect=tuple(np.flatnonzero((is_suspect | is_missing)[order]).tolist()),
        missing=tuple(np.flatnonzero(is_missing[order]).tolist()),
        views=len(string.views),
    )


def orient(strings: Sequence[MappedString]) -> None:
    """Finds the tower's end: the upper one, or for a level string that nearer to the others."""
    centres = np.array([string.ends.mean(axis=0) for string in strings])
    for string, centre in zip(strings, centres, strict=True):
        line, length = string.ends[1] - string.ends[0], math.dist(*string.ends)
        middle = centres[lengths((centres - centre)[:, :2]) < _SAME_TOWER_M].mean(axis=0)
        inwards = (middle - centre)[:2] @ line[:2]
        is_level = abs(line[2]) < _STEEP * length and abs(inwards) > _OFF_CENTRE * length**2
        string.is_reversed = bool(inwards > 0 if is_level else line[2] > 0)


def _doubts(
    visit: StringMap, real: Sequence[MappedString], around: Floats
) -> Iterator[tuple[str, Floats]]:
    """Near misses that are on no mapped string, and insulators that could not be placed."""
    loose: dict[tuple[str, float], list[Loose]] = defaultdict(list)
    for frame in visit.frames:
        for mark in (each for each in frame.marks if not each.finding):
            box = Loose(frame, mark.ray, mark.view.angular_size / 2, mark.strength)
            loose[mark.label, _ONE_SIDE_DEG].append(box)
    views = visit.unexplained([view for frame in visit.frames for view in frame.views])
    for view in views + [view for x in visit.strings if x not in real for view in x.views]:
        box = Loose(view.frame, view.ends.mean(axis=0), view.width / 2, 1.0)
        if view.details.axis:  # Its width tells about how far away it is.
            box = box._replace(ranges_m=(_WIDTH_M[0] / view.width, _WIDTH_M[1] / view.width))
        # What would be tiny here is on a tower further away.
        if view.width * math.dist(view.frame.origin, around.mean(axis=0)) > _LEAST_INSULATOR_M:
            is_plain = bool(view.details.disc_states)
            loose[INSULATOR, _ONE_SIDE_DEG if is_plain else _ANY_SIDE_DEG].append(box)
    for (label, side_deg), boxes in loose.items():
        # Strings may hang on arms of which none has been placed.
        reach = np.outer((-1, 1), _FURTHER_ARMS_M) * (label == INSULATOR)
        places = doubtful_places(boxes, visit.frames, around + reach, side_deg)
        for index, place in enumerate(places):
            if lengths(places[:index] - place).min(initial=math.inf) > _SAME_DOUBT_M:
                yield label, place
