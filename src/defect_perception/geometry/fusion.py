"""Combines and compares estimates of a point, and says how far off the result may be."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.geometry.heading import HeadingBias
from defect_perception.geometry.triangulation import Estimate

_GPS_MEMORY_S = 60.0


class Located(NamedTuple):
    position: Floats
    covariance: Floats


def fuse(estimates: Sequence[Estimate], heading: HeadingBias) -> Located:
    """Covariance intersection: passes share errors, so repeating one must not shrink the error."""
    information, pull, total = np.zeros((3, 3)), np.zeros(3), 0.0
    for estimate in estimates:
        covariance = estimate.covariance + estimate.gps_covariance
        turned = np.outer(estimate.per_heading, estimate.per_heading)
        covariance += heading.variance_for(estimate) * turned
        delayed = _per_delay(estimate, heading)
        covariance += np.outer(delayed, delayed)
        share = 1 / covariance.trace()
        weighted = share * np.linalg.inv(covariance)
        information += weighted
        pull += weighted @ corrected(estimate, heading)
        total += share
    inverse = np.linalg.inv(information)
    return Located(inverse @ pull, inverse * total)


def corrected(estimate: Estimate, heading: HeadingBias) -> Floats:
    return estimate.position + estimate.per_heading * heading.value


def _per_delay(estimate: Estimate, heading: HeadingBias) -> Floats:
    return estimate.per_delay + estimate.per_heading * heading.per_delay


def separation(first: Estimate, second: Estimate, heading: HeadingBias) -> float:
    """The squared Mahalanobis distance, leaving out the errors that moved both alike."""
    drifted = 1 - math.exp(-((abs(first.time - second.time) / _GPS_MEMORY_S) ** 2))
    turned = first.per_heading - second.per_heading
    covariance = first.covariance + second.covariance + heading.variance * np.outer(turned, turned)
    covariance += drifted * (first.gps_covariance + second.gps_covariance)
    delayed = _per_delay(first, heading) - _per_delay(second, heading)
    covariance += np.outer(delayed, delayed)
    apart = corrected(first, heading) - corrected(second, heading)
    return float(apart @ np.linalg.solve(covariance, apart))


def error_radii(covariance_enu: Floats) -> tuple[float, float]:
    """The horizontal radius and the height that each hold the truth 95 times in 100."""
    minor, major = np.sqrt(np.linalg.eigvalsh(covariance_enu[:2, :2]))
    # Runs from 1.96 sigma for a line to 2.448 for a circle, within 1% of the exact quantile.
    radius = major * (1.96 + 0.488 * (minor / major) ** 2.75)
    return float(radius), 1.96 * math.sqrt(covariance_enu[2, 2])
