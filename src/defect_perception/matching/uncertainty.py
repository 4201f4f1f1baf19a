"""Splits the adjustment's covariance into what a block's photos share, and what is their own."""

import math
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.matching.adjustment import Adjusted, crossing

_NEAREST_PERCENT = 5  # The tower is the nearest thing in a photo.
_FARTHEST_M = 1000.0


class Errors(NamedTuple):
    """1-sigma, for one photo."""

    range_m: float  # Of the nearest things that it shows.
    scale: float  # Of the block, as a share.
    shared_m: tuple[float, float]  # At that range, without the GPS's offset: across and in height.
    angle: float  # This and the next: against the photos that it was matched with.
    position_m: float


def errors_of(adjusted: Adjusted, photo: int, neighbours: list[int]) -> Errors:
    bundle, covariance, count = adjusted.bundle, adjusted.covariance, len(adjusted.lens_of)
    inverse_depths = adjusted.inverse_depths[adjusted.sightings.photos == photo]
    nearest = float(np.percentile(inverse_depths, 100 - _NEAREST_PERCENT))
    range_m = 1 / max(nearest, 1 / _FARTHEST_M)
    target = bundle.positions[photo] + range_m * bundle.rotations[photo, :, 2]

    _, fit = _similarity(bundle.positions, target, range_m)
    poses, lenses = slice(6 * count), slice(6 * count, None)
    shared = fit @ covariance[poses, poses] @ fit.T
    # Tags that disagree with the pictures more than they should are that much worse.
    worse = max(1.0, float(np.mean(adjusted.tag_misses[:, 3:5] ** 2)))
    variances = worse * shared.diagonal()
    focal = 6 * count + 3 * adjusted.lens_of[photo]
    by_focal = range_m**2 * covariance[focal, focal]
    shared_m = math.sqrt(variances[3:5].max() + by_focal), math.sqrt(variances[5] + by_focal)

    # Another lens would bend all the poses together, and their rays would still meet.
    photos = np.array([photo, *neighbours])
    rows = (6 * photos[:, None] + np.arange(6)).ravel()
    with_lens = covariance[rows, lenses]
    local = covariance[np.ix_(rows, rows)]
    local -= with_lens @ np.linalg.solve(covariance[lenses, lenses], with_lens.T)
    motions, fit = _similarity(bundle.positions[photos], target, range_m)
    rest = (np.eye(len(motions)) - motions @ fit)[:6]
    own = (rest @ local @ rest.T).diagonal().clip(min=0)
    angle, position_m = math.sqrt(own[:3].mean()), math.sqrt(own[3:].mean())
    return Errors(range_m, math.sqrt(variances[6]), shared_m, angle, position_m)


def _similarity(positions: Floats, centre: Floats, range_m: float) -> tuple[Floats, Floats]:
    """How a turn, a shift and a scaling about `centre` move poses, and the fit that undoes it."""
    offsets = positions - centre
    motions = np.zeros((len(offsets), 6, 7))
    motions[:, :3, :3] = motions[:, 3:, 3:6] = np.eye(3)
    motions[:, 3:, :3], motions[:, 3:, 6] = crossing(offsets), offsets
    flat = motions.reshape(-1, 7)
    as_angles = np.tile(np.repeat([1, 1 / range_m], 3), len(offsets))
    return flat, np.linalg.pinv(flat * as_angles[:, None]) * as_angles
