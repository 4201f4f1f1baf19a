"""Whether a survey proves that a tower is sound. One that was missed must never look so."""

import math
from collections import Counter
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, lengths, unit
from defect_perception.assets.frusta import ORIGIN, disc_px
from defect_perception.assets.string_names import tower_axes
from defect_perception.assets.survey import MARGIN_M, Survey, SurveyedString
from defect_perception.assets.tower_list import Tower
from defect_perception.assets.towers import listed_strings
from defect_perception.discs import INSULATOR, MISSING_DISC

_TO_FIND_A_STRING = 0.5  # Of the pixels that it takes to read one.
_TWO_SIDES = math.cos(math.radians(60))  # From nearer directions, one string may hide another.
_PHASES, _MIRRORED_M = 3, 0.6
_SAME_KIND = 0.35  # In the sine of their slopes.


class Shortfall(Enum):
    """Why a tower is not clear. None of these may send a pilot closer to the conductors."""

    # A tower that has no survey keeps the last of these that any frame gave it.
    TOO_FEW_PIXELS = "too few pixels on a disc"
    NO_HARDWARE = "no hardware recognised"
    BADLY_EXPOSED = "badly exposed"
    BLURRED = "blurred"
    NOT_READ = "its strings were not read, as the reader was off"
    UNPROVEN = "seen by an earlier release, which did not read its strings"
    NOT_PLACED = "its strings could not be placed: they need exact poses from several places"

    UNREAD = "{} of {} strings were not read from end to end"
    FEWER_STRINGS = "{} strings were found, but it has {}"
    UNEVEN = "{} strings fit neither three phases nor two like sides, so one may be hidden"
    HEAD_CUT_OFF = "its head was not in view to 3 m beyond the strings"
    ONE_SIDE = "seen from one side only"
    UNPLACED_STRING = "a further insulator may be on it"
    SHORT_STRING = "one disc fewer than its neighbours ({})"
    DOUBT = "a possible defect ({})"

    @property
    def is_a_finding(self) -> bool:
        """It is about what was seen, and so more flying would not mend it."""
        return self in (Shortfall.SHORT_STRING, Shortfall.DOUBT)


class Coverage(NamedTuple):
    shortfalls: dict[Shortfall, str]  # With the words for each. Empty if it was seen well.
    strings_seen: int = 0
    strings_read: int = 0
    checked_for: tuple[str, ...] = ()

    @property
    def needs_more_views(self) -> bool:
        return not all(each.is_a_finding for each in self.shortfalls)


def better(one: Shortfall, other: Shortfall | None) -> Shortfall:
    return max(one, other or one, key=list(Shortfall).index)


def is_read(string: SurveyedString, needed_px: Mapping[str, float]) -> bool:
    return min(string.read_px) >= needed_px.get(MISSING_DISC, math.inf)


def coverage_of(
    survey: Survey, tower: Tower, needed_px: Mapping[str, float], earlier_strings: int = 0
) -> Coverage:
    """`needed_px` has all that the models look for, and how wide a disc must be for each."""
    strings, found = survey.strings, {}

    def note(shortfall: Shortfall, *facts: object) -> None:
        found[shortfall] = shortfall.value.format(*facts)

    read = sum(is_read(string, needed_px) for string in strings)
    least_px = needed_px.get(MISSING_DISC, math.inf)
    if 0 < max(max(string.read_px) for string in strings) < least_px:
        note(Shortfall.TOO_FEW_PIXELS)
    if read < len(strings):
        note(Shortfall.UNREAD, len(strings) - read, len(strings))
    if len(strings) < (expected := max(earlier_strings, listed_strings(tower))):
        note(Shortfall.FEWER_STRINGS, len(strings), expected)
    elif not listed_strings(tower) and len(strings) % _PHASES and not _is_symmetric(survey):
        note(Shortfall.UNEVEN, len(strings))
    head = _head(survey, survey.position_of(tower.latitude, tower.longitude))
    if (disc_px(survey.frusta, head).max(axis=0) < _TO_FIND_A_STRING * least_px).any():
        note(Shortfall.HEAD_CUT_OFF)
    if not _was_seen_from_two_sides(survey, _TO_FIND_A_STRING * least_px):
        note(Shortfall.ONE_SIDE)
    if any(doubt.label == INSULATOR for doubt in survey.doubts):
        note(Shortfall.UNPLACED_STRING)
    if short := short_strings(survey):
        note(Shortfall.SHORT_STRING, short[0].name)
    places = [string.name for string in strings if string.suspect]
    places += [_nearest(survey, at).name for label, at in survey.doubts if label != INSULATOR]
    if places:
        note(Shortfall.DOUBT, places[0] + " and elsewhere" * (len(set(places)) > 1))
    worst_px = min(min(string.read_px) for string in strings)
    checked = tuple(name for name, px in needed_px.items() if worst_px >= px)
    return Coverage(found, len(strings), read, checked)


def short_strings(survey: Survey) -> list[SurveyedString]:
    """A bare cap at a string's end may pass for a fitting, and then only the count tells."""
    lines = survey.ends[:, 1] - survey.ends[:, 0]
    slopes = np.abs(lines[:, 2]) / lengths(lines).clip(min=1e-6)
    short = []
    for string, slope in zip(survey.strings, slopes, strict=True):
        is_alike = np.abs(slopes - slope) < _SAME_KIND
        counts = Counter(
            x.discs for x, alike in zip(survey.strings, is_alike, strict=True) if alike
        )
        if string.discs and counts[string.discs + 1] > counts[string.discs]:
            short.append(string)
    return short


def _is_symmetric(survey: Survey) -> bool:
    centres, across = survey.ends.mean(axis=1), np.append(tower_axes(survey)[0], 0)
    outwards = centres @ across
    mirrored = centres + np.outer(outwards.min() + outwards.max() - 2 * outwards, across)
    is_met = lengths(mirrored[:, None] - centres).min(axis=1) < _MIRRORED_M
    return len(centres) > 1 and bool(is_met.all())


def _head(survey: Survey, listed_at: Floats) -> Floats:
    """The places that must have been in view: those around each string, and the tower's body."""
    steps = np.vstack([np.pad(tower_axes(survey), ((0, 0), (0, 1))), (0, 0, 1)]) * MARGIN_M
    ends = survey.ends.reshape(-1, 1, 3)
    body = np.append(listed_at[:2], ends[..., 2].mean())
    return np.vstack([(ends + np.vstack([steps, -steps])).reshape(-1, 3), body])


def _was_seen_from_two_sides(survey: Survey, least_px: float) -> bool:
    centres = survey.ends.mean(axis=1)
    for centre, px in zip(centres, disc_px(survey.frusta, centres).T, strict=True):
        directions = unit(survey.frusta[px >= least_px, ORIGIN] - centre)
        if (directions @ directions.T).min(initial=1) > _TWO_SIDES:
            return False
    return True


def _nearest(survey: Survey, position: Floats) -> SurveyedString:
    return survey.strings[lengths(survey.ends.mean(axis=1) - position).argmin()]
