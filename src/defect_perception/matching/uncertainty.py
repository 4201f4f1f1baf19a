"""Splits the adjustment's covariance into what a block's photos share, and what is their own."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from defect_perception.arrays import Floats, dots, lengths
from defect_perception.matching.adjustment import Adjusted, crossing

_NEAREST_PERCENT = 5
_FARTHEST_M = 1000.0
# Most points lie on the ground, and the tower is nearer. These stand in for it: rays, as shares of
# the field of view, and ranges, as shares of that of the nearest points.
_PROBES = list(product((-0.5, 0.5), (-0.3, 0.3), (0.35, 1.0)))
_MOST_VIEWERS = 10
# The covariance knows of no wrong match that fits. This factor covers them in simulation.
_UNMODELLED = 1.5


class Errors(NamedTuple):
    """1-sigma, for one photo."""

    range_m: float  # Of the nearest things that it shows.
    scale: float  # Of the block, as a share.
    shared_m: tuple[float, float]  # At that range, without the GPS's offset: across and in height.
    angle: float  # By which its rays, and those of the photos that overlap it, fail to meet.


def errors_of(adjusted: Adjusted) -> list[Errors]:
    bundle, covariance, seen = adjusted.bundle, adjusted.covariance, adjusted.sightings
    count = len(bundle.positions)
    fields = np.zeros(count)
    np.maximum.at(fields, seen.photos, np.abs(seen.seen_at).max(axis=1))
    # Tags that disagree with the pictures more than they should are that much worse.
    worse = max(1.0, float(np.mean(adjusted.tag_misses[:, 3:5] ** 2)))
    errors = []
    for photo, (rotation, position) in enumerate(zip(*bundle[:2], strict=True)):
        nearest = np.percentile(
            adjusted.inverse_depths[seen.photos == photo], 100 - _NEAREST_PERCENT
        )
        range_m = 1 / max(float(nearest), 1 / _FARTHEST_M)
        fit = _similarity_fit(bundle.positions, position + range_m * rotation[:, 2], range_m)
        variances = worse * dots(fit @ covariance[: 6 * count, : 6 * count], fit)
        focal = 6 * count + 3 * adjusted.lens_of[photo]
        east, north, up = np.sqrt(variances[3:6] + range_m**2 * covariance[focal, focal]).tolist()

        probes = [
            position + rotation @ (x * fields[photo], y * fields[photo], 1) * share * range_m
            for x, y, share in _PROBES
        ]
        variance, freedom = np.sum([_miss_at(each, adjusted, fields) for each in probes], axis=0)
        angle = _UNMODELLED * math.sqrt(variance / freedom) if freedom else math.inf
        errors.append(Errors(range_m, math.sqrt(variances[6]), (max(east, north), up), angle))
    return errors


def _similarity_fit(positions: Floats, centre: Floats, range_m: float) -> Floats:
    """From changes of the poses to the nearest turn, shift and scaling about `centre`."""
    offsets = positions - centre
    motions = np.zeros((len(offsets), 6, 7))
    motions[:, :3, :3] = motions[:, 3:, 3:6] = np.eye(3)
    motions[:, 3:, :3], motions[:, 3:, 6] = crossing(offsets), offsets
    as_angles = np.tile(np.repeat([1, 1 / range_m], 3), len(offsets))
    return np.linalg.pinv(motions.reshape(-1, 7) * as_angles[:, None]) * as_angles


def _miss_at(point: Floats, adjusted: Adjusted, fields: Floats) -> tuple[float, int]:
    """The variance of the rays to a point that no other point would explain, and its degrees of
    freedom.
    """
    bundle = adjusted.bundle
    offsets = point - bundle.positions
    rays = np.einsum("nji,nj->ni", bundle.rotations, offsets)
    viewers = np.flatnonzero(np.abs(rays[:, :2]).max(axis=1) < fields * rays[:, 2])
    if len(viewers) < 2:
        return 0.0, 0
    viewers = viewers[:: math.ceil(len(viewers) / _MOST_VIEWERS)]
    flat = rays[viewers, :2] / rays[viewers, 2:]
    by_ray = (
        np.dstack([np.tile(np.eye(2), (len(flat), 1, 1)), -flat]) / rays[viewers, 2, None, None]
    )
    by_point = by_ray @ bundle.rotations[viewers].transpose(0, 2, 1)
    by_lens = flat[:, :, None] * np.vander(lengths(flat) ** 2, 3, increasing=True)[:, None]
    slopes = np.dstack([-by_point @ crossing(offsets[viewers]), -by_point, by_lens])

    lenses = 6 * len(fields) + 3 * adjusted.lens_of[viewers, None] + np.arange(3)
    unknowns = np.hstack([6 * viewers[:, None] + np.arange(6), lenses]).ravel()
    by_point = by_point.reshape(-1, 3)
    rest = (np.eye(len(by_point)) - by_point @ np.linalg.pinv(by_point)) @ block_diag(*slopes)
    variance = dots(rest @ adjusted.covariance[np.ix_(unknowns, unknowns)], rest).sum()
    return max(0.0, float(variance)), len(by_point) - 3
