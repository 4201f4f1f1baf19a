"""Merges the flights of a campaign, and compares one campaign with an earlier one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from defect_perception.assets.coverage import WELL, better
from defect_perception.assets.tower_list import Tower
from defect_perception.assets.towers import Towers
from defect_perception.errors import RecordError
from defect_perception.geometry.geodesy import Geodetic, on_ellipsoid
from defect_perception.inspection.defect_map import ONE_SPOT_M
from defect_perception.records.evidence import Evidence
from defect_perception.reports.findings import CONFIRMED, Feature, Findings
from defect_perception.settings import Severity

_MOST_APART_M = 15.0
_SAME_TOWER_DEG = 5e-4
_MOST_COST = 2.0  # In squares of the stated errors.
_TAKEOFF_DOUBT_M = 3.0  # Two flights may have taken off at different heights.


def merged(flights: Sequence[Findings]) -> Findings:
    """An id gains its flight's number. A defect that several saw keeps its best position."""
    if len(flights) == 1:
        return flights[0]
    towers = _all_towers(flights)
    features: list[Feature] = []
    seen: dict[str, str] = {}
    for number, flight in enumerate(flights, start=1):
        own = [each | {"id": f"{number}-{each['id']}"} for each in flight.features]
        pairs = _pairs(own, features, same_label=True)
        for new, old in pairs.items():
            features[old] = _joined(features[old], own[new])
        features += [each for index, each in enumerate(own) if index not in pairs]
        seen |= {name: better(how, seen.get(name)) for name, how in flight.seen.items()}

    def evidence_of(name: str) -> Evidence | None:
        number, _, own_id = name.partition("-")
        return flights[int(number) - 1].evidence_of(own_id)

    return Findings(
        flights=[about for flight in flights for about in flight.flights],
        features=_with_towers(features, towers),
        paths=[path for flight in flights for path in flight.paths],
        evidence_of=evidence_of,
        towers=towers,
        seen=seen,
        rejected=sum(flight.rejected for flight in flights),
    )


def compared(now: Findings, before: Findings) -> Findings:
    """A defect is gone only if a model that knows it saw its tower well, and nothing like it."""
    old = [each for each in before.features if "kind" not in each["properties"]]
    old = _with_towers(old, _all_towers([before, now]))
    pairs = _pairs(now.features, old, same_label=True)
    rest = [i for i in range(len(now.features)) if i not in pairs]
    unpaired = sorted(set(range(len(old))) - set(pairs.values()))
    relabelled = _pairs([now.features[i] for i in rest], [old[i] for i in unpaired], False)
    in_doubt = {unpaired[index] for index in relabelled.values()}
    features = [
        _with(each, change="persisting", earlier=_reference(old[pairs[index]]))
        if index in pairs
        else _with(each, change=None if "kind" in each["properties"] else "new")
        for index, each in enumerate(now.features)
    ]
    new = [now.features[index]["properties"] for index in rest]
    unsettled = {name for about in new for name in about.get("possible_towers", [])}
    # A like defect on the same tower may be the old one, placed worse than stated.
    like = {
        (now.features[i]["properties"].get("tower"), label)
        for i in rest
        for label in _labels(now.features[i])
    }
    cards = [about["model"]["card"] for about in now.flights]

    def fate(index: int) -> str:
        tower, labels = old[index]["properties"].get("tower"), _labels(old[index])
        is_sure = now.seen.get(tower) == WELL and tower not in unsettled
        is_sure &= index not in in_doubt and not any((tower, label) in like for label in labels)
        is_sure &= all(labels.intersection(card["labels"]) for card in cards)
        return "gone" if is_sure else "not_seen_again"

    earlier = [_with(old[index], change=fate(index)) for index in unpaired]
    ids = [about["id"] for about in before.flights]
    return replace(now, features=features, earlier=earlier, earlier_ids=ids)


def _all_towers(flights: Sequence[Findings]) -> list[Tower]:
    towers: dict[str, Tower] = {}
    for tower in (tower for flight in flights for tower in flight.towers):
        if math.dist(towers.get(tower.name, tower)[1:3], tower[1:3]) > _SAME_TOWER_DEG:
            raise RecordError(f"these flights have different towers that are called {tower.name}")
        towers[tower.name] = tower
    return list(towers.values())


def _with_towers(features: list[Feature], listed: list[Tower]) -> list[Feature]:
    """For the defects of a flight that had no list."""
    towers = Towers(listed) if listed else None

    def named(feature: Feature) -> Feature:
        if not (towers and feature["geometry"]) or "tower" in feature["properties"]:
            return feature
        longitude, latitude = feature["geometry"]["coordinates"][:2]
        place, error_m = Geodetic(latitude, longitude, 0), feature["properties"]["error_m"]
        return _with(feature, **towers.assignment(place, error_m).properties())

    return list(map(named, features))


def _labels(feature: Feature) -> set[str]:
    about = feature["properties"]
    return {about["label"], about.get("model_label", about["label"])}


def _with(feature: Feature, **more: object) -> Feature:
    given = {name: value for name, value in more.items() if value is not None}
    return feature | {"properties": feature["properties"] | given}


def _reference(feature: Feature) -> str:
    return f"{feature['properties']['inspection']}/{feature['id'].rpartition('-')[2]}"


def _joined(first: Feature, second: Feature) -> Feature:
    best, other = sorted((first, second), key=lambda each: each["properties"]["error_m"])
    both = [each["properties"] for each in (best, other)]
    checked = [about for about in both if about.get("review") == CONFIRMED]
    return _with(
        best,
        **{k: a[k] for a in both[::-1] if "model_label" in a for k in ("label", "model_label")},
        views=sum(about["views"] for about in both),
        severity=min(
            (about["severity"] for about in checked or both), key=get_args(Severity).index
        ),
        review=CONFIRMED if checked else None,
        note="; ".join(about["note"] for about in both if "note" in about) or None,
        first_seen=min((a["first_seen"] for a in both if "first_seen" in a), default=None),
        also=[*(name for about in both for name in about.get("also", [])), _reference(other)],
    )


def _pairs(ours: Sequence[Feature], theirs: Sequence[Feature], same_label: bool) -> dict[int, int]:
    """Each with at most one, as far as their errors allow, for the least squared distance."""
    rows, columns = ([i for i, each in enumerate(x) if each["geometry"]] for x in (ours, theirs))
    if not (rows and columns):
        return {}
    here, there = _tree(ours, rows), _tree(theirs, columns)
    costs = {}
    for row, near in enumerate(here.query_ball_tree(there, _MOST_APART_M)):
        for column in near:
            one, other = ours[rows[row]], theirs[columns[column]]
            is_alike = _labels(one) & _labels(other)
            cost = _cost(one, other, math.dist(here.data[row], there.data[column]))
            if cost <= _MOST_COST and (is_alike or not same_label):
                costs[rows[row], columns[column]] = cost
    return _assigned(costs, len(ours), len(theirs))


def _tree(features: Sequence[Feature], rows: list[int]) -> KDTree:
    longitudes, latitudes = np.array([features[i]["geometry"]["coordinates"][:2] for i in rows]).T
    return KDTree(on_ellipsoid(latitudes, longitudes))


def _cost(one: Feature, other: Feature, apart_m: float) -> float:
    def within(name: str) -> float:
        return math.hypot(one["properties"][name], other["properties"][name], ONE_SPOT_M)

    heights: list[tuple[Callable[[Feature], float | None], float]] = [
        (lambda each: (*each["geometry"]["coordinates"], None)[2], 0.0),
        (lambda each: each["properties"].get("above_takeoff_m"), _TAKEOFF_DOUBT_M),
    ]
    cost = (apart_m / within("error_m")) ** 2
    for height_of, extra_sigma_m in heights:
        if (first := height_of(one)) is not None and (second := height_of(other)) is not None:
            cost += ((first - second) / (within("error_up_m") + extra_sigma_m)) ** 2
    return cost


def _assigned(costs: dict[tuple[int, int], float], rows: int, columns: int) -> dict[int, int]:
    """One small problem for each knot of neighbours, so that a long line stays quick."""
    ends = np.array(list(costs), int).reshape(-1, 2) + np.array([0, rows])
    graph = coo_matrix((np.ones(len(ends)), ends.T), (rows + columns,) * 2)
    knot_of = connected_components(graph, directed=False)[1]
    knots: dict[int, list[tuple[int, int]]] = {}
    for pair in costs:
        knots.setdefault(knot_of[pair[0]], []).append(pair)
    pairs: dict[int, int] = {}
    for knot in knots.values():
        own, other = (sorted(set(side)) for side in zip(*knot, strict=True))
        table = [[costs.get((row, column), 1e3) for column in other] for row in own]
        chosen = ((own[r], other[c]) for r, c in zip(*linear_sum_assignment(table), strict=True))
        pairs |= {row: column for row, column in chosen if (row, column) in costs}
    return pairs
