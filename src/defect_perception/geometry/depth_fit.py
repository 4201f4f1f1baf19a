"""Fits the scale and shift that turn relative depth into 1 / z, and checks them."""

from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.obstacles import Obstacle, Reason

NEAR_FROM = 0.5  # Of a relative map, which runs from 0 to 1.
_LEAST_POINTS = 6  # Near and far, to fit and to check.
_LEAST_CONTRAST = 2.0  # The far points must be this many times as far as the near ones.
_MOST_NEAR_ERROR, _MOST_FAR_ERROR = 0.12, 0.25  # Medians, as shares of 1 / z.
_MAP_ERROR, _REWEIGHTINGS = 0.1, 4
_MEDIAN_TO_SIGMA = 1.48


class DepthFit(NamedTuple):
    scale: float
    shift: float
    error: float  # 1 sigma, as a share of z, on the near points that the fit did not use.


def fit_depth(relative: Floats, inverse_range: Floats, sigmas: Floats) -> DepthFit | Obstacle:
    """The fit, or the reason why there is no good one. Every second point only checks it."""
    near, far = np.flatnonzero(relative >= NEAR_FROM), np.flatnonzero(relative < NEAR_FROM)
    if min(len(near), len(far)) < 2 * _LEAST_POINTS:
        return Obstacle(
            Reason.FEW_NEAR_FEATURES if len(near) < len(far) else Reason.FEW_FAR_FEATURES
        )
    (far_x, far_y), (near_x, near_y) = (
        (np.median(relative[group[::2]]), np.median(inverse_range[group[::2]]))
        for group in (far, near)
    )
    if near_y < _LEAST_CONTRAST * max(far_y, float(np.median(sigmas))):
        return Obstacle(Reason.NEAR_IS_NOT_NEARER)

    scale = (near_y - far_y) / (near_x - far_x)
    shift = far_y - scale * far_x
    used = np.concatenate([near[::2], far[::2]])
    x, y = relative[used], inverse_range[used]
    for _ in range(_REWEIGHTINGS):
        fitted = scale * x + shift
        sigma = np.hypot(sigmas[used], _MAP_ERROR * fitted)
        scale, shift = np.polyfit(x, y, 1, w=1 / sigma / (1 + ((y - fitted) / (2 * sigma)) ** 2))

    misses = np.abs(scale * relative + shift - inverse_range)
    near_error, far_error = (
        float(np.median(misses[group] / np.maximum(inverse_range[group], sigmas[group])))
        for group in (near[1::2], far[1::2])
    )
    if not (scale > 0 and near_error <= _MOST_NEAR_ERROR and far_error <= _MOST_FAR_ERROR):
        return Obstacle(Reason.MAP_DISAGREES)
    return DepthFit(float(scale), float(shift), _MEDIAN_TO_SIGMA * near_error)
