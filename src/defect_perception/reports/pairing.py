"""Pairs the alerts of two flights by their positions."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from defect_perception.assets.survey import TAKEOFF_ERROR_M
from defect_perception.geometry.geodesy import on_ellipsoid
from defect_perception.inspection.defect_map import ONE_SPOT_M
from defect_perception.reports.findings import Feature, labels_of

_MOST_APART_M = 15.0
_MOST_COST = 2.0  # In squares of the stated errors.


def pairs_by_position(
    ours: Sequence[Feature], theirs: Sequence[Feature], same_label: bool = True
) -> dict[int, int]:
    """Each with at most one, as far as their errors allow, for the least squared distance."""
    rows, columns = ([i for i, each in enumerate(x) if each["geometry"]] for x in (ours, theirs))
    if not (rows and columns):
        return {}
    here, there = _tree(ours, rows), _tree(theirs, columns)
    costs = {}
    for row, near in enumerate(here.query_ball_tree(there, _MOST_APART_M)):
        for column in near:
            one, other = ours[rows[row]], theirs[columns[column]]
            is_alike = labels_of(one) & labels_of(other)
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
        (lambda each: each["properties"].get("above_takeoff_m"), TAKEOFF_ERROR_M),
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
