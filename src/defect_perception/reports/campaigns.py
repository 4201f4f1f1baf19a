"""Merges the flights of a campaign."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from defect_perception.assets import survey as surveys
from defect_perception.assets.coverage import Shortfall, better
from defect_perception.assets.string_names import named
from defect_perception.assets.survey import Survey
from defect_perception.assets.surveyor import is_same_site
from defect_perception.assets.tower_list import Tower
from defect_perception.assets.towers import SIGHT_M, Towers
from defect_perception.errors import RecordError
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.records.evidence import Evidence
from defect_perception.reports.findings import CONFIRMED, Feature, Findings, with_properties
from defect_perception.reports.pairing import pairs_by_position
from defect_perception.reports.statuses import CLEAR, tower_statuses
from defect_perception.settings import Severity

_SAME_TOWER_DEG = 5e-4
_STRINGS_IN_A_FLIGHT = 10**9  # Keeps the flights' numbers for their strings apart.


def merged(flights: Sequence[Findings]) -> Findings:
    """An id gains its flight's number. A defect that several saw keeps its best position."""
    if len(flights) == 1:
        return flights[0]
    towers = all_towers(flights)
    features: list[Feature] = []
    glimpses: dict[str, Shortfall] = {}
    for number, flight in enumerate(flights, start=1):
        own = [each | {"id": f"{number}-{each['id']}"} for each in flight.features]
        pairs = pairs_by_position(own, features)
        for new, old in pairs.items():
            features[old] = _joined(features[old], own[new])
        features += [each for index, each in enumerate(own) if index not in pairs]
        glimpses |= {name: better(x, glimpses.get(name)) for name, x in flight.glimpses.items()}

    def evidence_of(name: str) -> Evidence | None:
        number, _, own_id = name.partition("-")
        return flights[int(number) - 1].evidence_of(own_id)

    # A flight that proves a tower by itself makes up for another's skipped photo.
    proven = {x.name for flight in flights for x in tower_statuses(flight) if x.status == CLEAR}
    reading = [flight.needed_px for flight in flights if flight.surveys] or [{}]
    return Findings(
        flights=[about for flight in flights for about in flight.flights],
        features=with_towers(features, towers),
        paths=[path for flight in flights for path in flight.paths],
        evidence_of=evidence_of,
        towers=towers,
        surveys=_all_surveys(flights, towers),
        glimpses=glimpses,
        needed_px={
            x: max(n[x] for n in reading) for x in reading[0] if all(x in n for n in reading)
        },
        string_numbers={
            f"{number}-{name}": own + number * _STRINGS_IN_A_FLIGHT
            for number, flight in enumerate(flights, start=1)
            for name, own in flight.string_numbers.items()
        },
        unsettled={
            n: x for flight in flights for n, x in flight.unsettled.items() if n not in proven
        },
        rejected=sum(flight.rejected for flight in flights),
    )


def _all_surveys(flights: Sequence[Findings], towers: list[Tower]) -> dict[str, Survey]:
    listed, result = {tower.name: tower for tower in towers}, dict[str, Survey]()
    for number, flight in enumerate(flights, start=1):
        unlisted, offset = (
            {k: x for k, x in result.items() if not x.tower},
            number * _STRINGS_IN_A_FLIGHT,
        )
        for key, survey in flight.surveys.items():
            strings = (
                replace(x, numbers=tuple(n + offset for n in x.numbers)) for x in survey.strings
            )
            survey = replace(survey, strings=tuple(strings))
            same = (other for other, x in unlisted.items() if is_same_site(x, survey))
            if (key := survey.tower or next(same, f"{key} {number}")) in result:
                survey = named(surveys.merged(result[key], survey), listed.get(key))
            result[key] = survey
    return result


def all_towers(flights: Sequence[Findings]) -> list[Tower]:
    towers: dict[str, Tower] = {}
    for tower in (tower for flight in flights for tower in flight.towers):
        if math.dist(towers.get(tower.name, tower)[1:3], tower[1:3]) > _SAME_TOWER_DEG:
            raise RecordError(f"these flights have different towers that are called {tower.name}")
        towers[tower.name] = tower
    return list(towers.values())


def with_towers(features: list[Feature], listed: list[Tower]) -> list[Feature]:
    """For the defects of a flight that had no list."""
    towers = Towers(listed) if listed else None

    def assigned(feature: Feature) -> Feature:
        if not towers or "tower" in feature["properties"]:
            return feature
        if not feature["geometry"]:
            camera = feature["properties"].get("seen_from")
            near = camera and towers.near(Geodetic(camera[1], camera[0], 0), SIGHT_M)[0]
            return with_properties(feature, possible_towers=near or None)
        longitude, latitude = feature["geometry"]["coordinates"][:2]
        place, error_m = Geodetic(latitude, longitude, 0), feature["properties"]["error_m"]
        return with_properties(feature, **towers.assignment(place, error_m).properties())

    return list(map(assigned, features))


def reference(feature: Feature) -> str:
    return f"{feature['properties']['inspection']}/{feature['id'].rpartition('-')[2]}"


def _joined(first: Feature, second: Feature) -> Feature:
    best, other = sorted((first, second), key=lambda each: each["properties"]["error_m"])
    both = [each["properties"] for each in (best, other)]
    checked = [about for about in both if about.get("review") == CONFIRMED]
    return with_properties(
        best,
        **{k: a[k] for a in both[::-1] if "model_label" in a for k in ("label", "model_label")},
        views=sum(about["views"] for about in both),
        severity=min(
            (about["severity"] for about in checked or both), key=get_args(Severity).index
        ),
        review=CONFIRMED if checked else None,
        note="; ".join(about["note"] for about in both if "note" in about) or None,
        first_seen=min((a["first_seen"] for a in both if "first_seen" in a), default=None),
        also=[*(name for about in both for name in about.get("also", [])), reference(other)],
    )
