"""Compares one campaign with an earlier one. A defect is gone only where that is proven."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.assets.coverage import short_strings
from defect_perception.assets.frusta import ORIGIN, disc_px
from defect_perception.assets.survey import TAKEOFF_ERROR_M, Survey, SurveyedString, align
from defect_perception.assets.surveyor import is_same_site
from defect_perception.discs import BROKEN, CHIPPED, FLASHOVER, MISSING_DISC
from defect_perception.reports.campaigns import all_towers, reference, with_towers
from defect_perception.reports.findings import (
    Feature,
    Findings,
    labels_of,
    possible_towers,
    with_properties,
)
from defect_perception.reports.pairing import pairs_by_position

_SAME_SPOT_DISCS = 2
_SAME_SIDE_DEG = 45.0
_LEAST_SLACK_M = 0.5

Counterparts = dict[SurveyedString, tuple[Survey, SurveyedString]]


def compared(now: Findings, before: Findings) -> Findings:
    old = [each for each in before.features if "kind" not in each["properties"]]
    old = with_towers(old, all_towers([before, now]))
    now, counterparts = _with_earlier_names(now, before)
    pairs = dict(_pairs_by_string(now, before, old, counterparts))
    rest, unpaired = _left(pairs, len(now.features), len(old))
    by_position = pairs_by_position([now.features[i] for i in rest], [old[i] for i in unpaired])
    pairs |= {rest[row]: unpaired[column] for row, column in by_position.items()}
    rest, unpaired = _left(pairs, len(now.features), len(old))
    new, lost = [now.features[i] for i in rest], [old[i] for i in unpaired]
    relabelled = set(pairs_by_position(new, lost, same_label=False).values())

    def change(index: int, feature: Feature) -> Feature:
        if index in pairs:
            earlier = reference(old[pairs[index]])
            return with_properties(feature, change="persisting", earlier=earlier)
        is_unsure = any(
            _may_be_one(feature, each) for each in lost if _lacks_a_place(feature, each)
        )
        word = None if "kind" in feature["properties"] else "not_known" if is_unsure else "new"
        return with_properties(feature, change=word)

    def fate(index: int, feature: Feature) -> Feature:
        tower = feature["properties"].get("tower")
        # A like defect on the same tower may be the old one, placed worse than stated.
        is_open = index in relabelled or tower in now.unsettled
        is_open |= any(
            _may_be_one(x, feature) or tower in possible_towers(x, now.surveys) for x in new
        )
        is_gone = not is_open and _is_seen_sound(feature, now, before, counterparts)
        return with_properties(feature, change="gone" if is_gone else "not_seen_again")

    return replace(
        now,
        features=[change(*each) for each in enumerate(now.features)],
        earlier=[fate(*each) for each in enumerate(lost)],
        earlier_ids=[about["id"] for about in before.flights],
        earlier_strings={x.tower: len(x.strings) for x in before.surveys.values()},
    )


def _left(pairs: dict[int, int], rows: int, columns: int) -> tuple[list[int], list[int]]:
    return sorted({*range(rows)} - {*pairs}), sorted({*range(columns)} - {*pairs.values()})


def _with_earlier_names(now: Findings, before: Findings) -> tuple[Findings, Counterparts]:
    """A string keeps its name from flight to flight. Also gives each earlier string's own now."""
    surveys, counterparts = dict(now.surveys), Counterparts()
    unlisted = [x for x in before.surveys.values() if x.tower not in now.surveys]
    for key, survey in now.surveys.items():
        same_site = (x for x in unlisted if is_same_site(x, survey))
        then = (survey.tower and before.surveys.get(key)) or next(same_site, None)
        if not (then and (alignment := align(then, survey))):
            continue
        earlier = {own: then.strings[theirs] for own, theirs in alignment.pairs.items()}
        if len(earlier) == len(survey.strings):
            strings = (replace(x, name=earlier[i].name) for i, x in enumerate(survey.strings))
            survey = surveys[key] = replace(survey, strings=tuple(strings))
        counterparts |= {x: (survey, survey.strings[own]) for own, x in earlier.items()}
    return replace(now, surveys=surveys), counterparts


def _pairs_by_string(
    now: Findings, before: Findings, old: list[Feature], counterparts: Counterparts
) -> Iterator[tuple[int, int]]:
    on: dict[object, list[int]] = {}
    for index, feature in enumerate(now.features):
        on.setdefault(now.string_of(feature), []).append(index)
    for column, feature in enumerate(old):
        if (place := before.string_of(feature)) and place[1] in counterparts:
            rows = on.get(counterparts[place[1]], [])
            for row in rows:
                discs = (x["properties"].get("disc", 0) for x in (feature, now.features[row]))
                is_near = abs(next(discs) - next(discs)) <= _SAME_SPOT_DISCS
                if is_near and labels_of(feature) & labels_of(now.features[row]):
                    rows.remove(row)
                    yield row, column
                    break


def _lacks_a_place(*features: Feature) -> bool:
    return not all(each["geometry"] for each in features)


def _may_be_one(one: Feature, other: Feature) -> bool:
    """By their labels and their towers alone."""
    towers = [
        {*about.get("possible_towers", [about.get("tower", "unknown")])} - {"unknown"}
        for about in (one["properties"], other["properties"])
    ]
    is_apart = not towers[0] & towers[1] and (all(towers) or not _lacks_a_place(one, other))
    return bool(labels_of(one) & labels_of(other)) and not is_apart


def _is_seen_sound(
    feature: Feature, now: Findings, before: Findings, counterparts: Counterparts
) -> bool:
    """That very disc or place was in view, with the pixels for its label, and showed nothing."""
    about = feature["properties"]
    label = about.get("model_label", about["label"])
    kind = about.get("damage", CHIPPED) if label == BROKEN else label
    if not (needed_px := now.needed_px.get(kind)):
        return False
    side = None if kind == MISSING_DISC else (*about.get("seen_from", ()), None, None, None)[2]
    if place := before.string_of(feature):
        if place[1] not in counterparts:
            return False
        survey, string = counterparts[place[1]]
        discs = range(len(string.read_px))
        near = [x for x in discs if abs(x + 1 - about.get("disc", x + 1)) <= _SAME_SPOT_DISCS]
        spot = np.linspace(string.ends[0], string.ends[1], len(discs))[near[len(near) // 2 :][:1]]
        # Strings look alike, so with only some of them found again, its own place must be in view.
        is_whole = all(x in counterparts for x in place[0].strings)
        is_whole &= len(survey.strings) == len(place[0].strings) > 1
        region = None if is_whole else _region(feature, survey)
        is_settled = not any(now.surveys.get(key) is survey for key in now.unsettled)
        return (
            is_settled
            and (is_whole or bool(region and _shows_nothing(survey, *region, needed_px, side)))
            and string.discs == place[1].discs
            and string not in short_strings(survey)
            and all(string.read_px[x] >= needed_px and x not in string.suspect for x in near)
            and _shows_nothing(survey, spot, _LEAST_SLACK_M * 2, needed_px, side)
        )
    survey_now = now.surveys.get(about.get("tower", ""))
    if not (survey_now and (region := _region(feature, survey_now))):
        return False
    points, reach_m = region
    if label in (BROKEN, FLASHOVER):  # Any string within its error may be the one.
        apart = lengths(survey_now.ends - points[0]).min(axis=1)
        own = [x for x, m in zip(survey_now.strings, apart, strict=True) if m < reach_m + 1]
        unsound = {*short_strings(survey_now), *(x for x in own if x.suspect)}
        if not own or any(min(x.read_px) < needed_px or x in unsound for x in own):
            return False
    return _shows_nothing(survey_now, points, reach_m, needed_px, side)


def _region(feature: Feature, survey: Survey) -> tuple[Floats, float] | None:
    """Its place, and the limits of where both flights' errors may have put it."""
    about, geometry = feature["properties"], feature["geometry"]
    if not geometry:
        return None
    longitude, latitude, *heights = geometry["coordinates"]
    height = {"ellipsoid": (*heights, None)[0], "takeoff": about.get("above_takeoff_m")}
    if (known := height.get(survey.datum)) is None:
        return None
    aside_m, up_m = np.hypot((about["error_m"], about["error_up_m"]), 2 * np.array(survey.sigma_m))
    up_m += TAKEOFF_ERROR_M * (survey.datum == "takeoff")
    steps = np.diag([aside_m, aside_m, up_m])
    points = survey.position_of(latitude, longitude, known) + np.vstack([[0, 0, 0], steps, -steps])
    return points, max(aside_m, up_m) + _LEAST_SLACK_M


def _shows_nothing(
    survey: Survey, points: Floats, reach_m: float, needed_px: float, bearing_deg: float | None
) -> bool:
    """With a bearing, it must have been seen from the side from which the defect had shown."""
    frusta = survey.frusta
    if bearing_deg is not None:
        east, north, _ = (points[0] - frusta[:, ORIGIN]).T
        turned = np.cos(np.arctan2(east, north) - math.radians(bearing_deg))
        frusta = frusta[turned > math.cos(math.radians(_SAME_SIDE_DEG))]
    is_in_doubt = any(math.dist(at, points[0]) < reach_m for _, at in survey.doubts)
    return not is_in_doubt and bool((disc_px(frusta, points) >= needed_px).any(axis=0).all())
