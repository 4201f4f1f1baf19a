"""Compares a flight's alerts with its truth. Both are GeoJSON Features."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from defect_perception.geometry.geodesy import Geodetic, WorldFrame

Feature = dict[str, Any]

# How far an alert may be from a defect and still be that defect's: horizontally, and in height.
MATCH_M = {"rtk": (1.4, 1.4), "plain": (7.0, 12.0)}


class Match(NamedTuple):
    alert: Feature
    truth: Feature
    horizontal_m: float
    up_m: float

    @property
    def distance_m(self) -> float:
        return math.hypot(self.horizontal_m, self.up_m)


class Outcome(NamedTuple):
    matches: list[Match]
    missed: list[Feature]
    false: list[Feature]  # With repeats, wrong labels and alerts without a position.


def compare(
    alerts: Sequence[Feature],
    truth: Sequence[Feature],
    gps: str,
    within_m: tuple[float, float] | None = None,
) -> Outcome:
    """Pairs each defect with at most one alert of its label, for the least squared error."""
    located = [alert for alert in alerts if alert["geometry"]]
    world = WorldFrame(_place(truth[0]))
    ours, true = (
        np.array([world.position_of(_place(each)) for each in features]).reshape(-1, 3)
        for features in (located, truth)
    )
    east, north, up = np.moveaxis(ours[:, None] - true, 2, 0)
    horizontal = np.hypot(east, north)
    labels, true_labels = ([each["properties"]["label"] for each in f] for f in (located, truth))
    fits = np.array(labels, str)[:, None] == np.array(true_labels)
    across_m, up_m = within_m or MATCH_M[gps]
    fits &= (horizontal <= across_m) & (np.abs(up) <= up_m)
    pairs = zip(*linear_sum_assignment(np.where(fits, horizontal**2 + up**2, 1e6)), strict=True)
    matches = [
        Match(located[i], truth[j], horizontal[i, j], up[i, j]) for i, j in pairs if fits[i, j]
    ]
    return Outcome(
        matches,
        [each for each in truth if all(each is not match.truth for match in matches)],
        [each for each in alerts if all(each is not match.alert for match in matches)],
    )


def _place(feature: Feature) -> Geodetic:
    longitude, latitude, height = feature["geometry"]["coordinates"]
    return Geodetic(latitude, longitude, height)
