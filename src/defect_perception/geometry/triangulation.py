"""Locates a point from its rays, with a covariance that includes the errors that they share.

More views average away only the errors that differ between views. So beside the point, the fit
carries a heading bias, a further attitude offset, and slow drifts of attitude and position.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, dots, lengths

TRIANGULATED, BY_DEPTH = "triangulated", "depth"
MIN_RANGE_M, MAX_RANGE_M = 1.5, 120.0
_MIN_PARALLAX, _AMPLE_PARALLAX = math.radians(2.0), math.radians(5.0)
_MIN_PARALLAX_IN_SIGMAS = 4.0
_MAX_RELATIVE_ERROR = 0.3
_OUTLIER_SIGMAS = 3.0
_REWEIGHTINGS = 3

# 1-sigma sizes of the errors that the views of one point share.
_ATTITUDE_OFFSET = math.radians(0.25)
_ATTITUDE_DRIFT, _ATTITUDE_DRIFT_S = math.radians(0.25), 4.0
_GPS_DRIFT_S = 40.0  # The time in which a GPS drifts by its stated error.
_TIMING_S = 0.03
_MOUNT_M = 0.06
_CENTRE_SHARE = 0.1  # A box's centre is not the object's centre, by this share of its size.

_MOST_SHARED_SIGMAS = 8.0
# The linear fit of the heading holds only for a small bias, and makes little of a large one.
_ODD_HEADING, _MOST_HEADING, _LEAST_VIEWS_FOR_IT = math.radians(4), math.radians(20), 8
_ANY_HEADING = np.radians(np.arange(-180, 180, 2))

_POINT, _SHARED, _HEADING = slice(0, 3), slice(3, 12), 12  # The order of the unknowns.
_PRIORS = np.diag([0.0] * 3 + [1.0] * 9 + [0.0])
_ANY_LIKELY_HEADING = np.diag([0.0] * 12 + [math.radians(3.0) ** -2])
_IDENTITY = np.eye(3)
_CROSS = np.cross(_IDENTITY[:, None], _IDENTITY).reshape(3, 9)


class View(NamedTuple):
    """One sighting of a point, in the world frame."""

    time: float
    origin: Floats
    ray: Floats
    angular_size: float
    angle_sigma: float  # This and the next: errors of this view alone.
    position_sigma: float
    gps_sigma: tuple[float, float]  # Horizontal and vertical.
    up: Floats
    is_still: bool = False
    gps_epoch: int = 0  # Views from either side of a GPS jump do not fit together.
    per_delay: Floats = np.zeros((2, 3))  # The pose's: a shift and a turn, in the world frame.


@dataclass(frozen=True, eq=False)
class Estimate:
    """A point, as it would be if the heading had no bias, and how a bias would move it."""

    position: Floats
    per_heading: Floats  # Metres for each radian that must be added to the yaw.
    covariance: Floats  # Without the GPS's offset and the heading's bias.
    gps_covariance: Floats
    heading_information: float  # What the rays say of the bias: 1 / variance,
    heading: float  # and its value.
    range_m: float
    size_m: float
    time: float
    method: str = TRIANGULATED
    # Metres for one sigma of an unmeasured delay. Not in `covariance`, as neighbours share it.
    per_delay: Floats = field(default_factory=lambda: np.zeros(3))
    heading_per_delay: float = 0.0  # The bias of the heading that this delay passes for.

    @classmethod
    def known(cls, position: Floats, covariance: Floats, size_m: float, method: str) -> "Estimate":
        """From long ago, with all its errors in the one covariance."""
        return cls(
            position, np.zeros(3), covariance, np.zeros((3, 3)), 0, 0, 0, size_m, -math.inf, method
        )


class _Rays(NamedTuple):
    """The fields of many views, as arrays."""

    times: Floats
    origins: Floats
    rays: Floats
    sizes: Floats
    angle_sigmas: Floats
    position_sigmas: Floats
    gps_sigmas: Floats
    ups: Floats
    are_stills: Floats
    eras: Floats
    per_delays: Floats


class _Meeting(NamedTuple):
    """Where rays come nearest to each other, and how each view stands to that point."""

    point: Floats
    ranges: Floats
    directions: Floats
    sigmas: Floats
    trust: Floats  # From 1, to 0 for an outlier.


def triangulate(views: Sequence[View]) -> Estimate | None:
    """None where the rays do not settle a point: too little parallax, or they disagree."""
    if len(views) < 2:
        return None
    seen = _Rays(*map(np.array, zip(*views, strict=True)))
    needed_parallax = max(_MIN_PARALLAX, _MIN_PARALLAX_IN_SIGMAS * seen.angle_sigmas.min())
    if not _has_parallax(seen.rays, needed_parallax):
        return None
    meeting = _meet(seen)
    shares = meeting.trust / meeting.trust.sum()
    range_m, size_m = float(meeting.ranges @ shares), float(seen.sizes * meeting.ranges @ shares)
    in_front = dots(meeting.directions, seen.rays) @ shares > 0.9
    if not (in_front and MIN_RANGE_M <= range_m <= MAX_RANGE_M):
        return None
    if not _has_parallax(seen.rays[meeting.trust > 0.5], needed_parallax):
        return None

    sigma, sigma_up = seen.gps_sigmas.mean(axis=0)
    gps_spread = _gps_spread(seen.ups[-1], sigma, sigma_up)
    if (equations := _normal_equations(seen, meeting, gps_spread)) is None:
        return None
    information, pull, pull_of_delay = equations
    # The heading is solved apart, because all points share it.
    covariance = np.linalg.inv(information[:_HEADING, :_HEADING])
    of_point = covariance[_POINT, _POINT] + _from_wander(seen, sigma, range_m)
    if math.sqrt(of_point.trace()) > _MAX_RELATIVE_ERROR * range_m:
        return None
    coupling = information[:_HEADING, _HEADING]
    step, per_heading = covariance @ pull[:_HEADING], -covariance @ coupling
    heading_information = max(information[_HEADING, _HEADING] + coupling @ per_heading, 1e-9)
    heading = float((pull[_HEADING] - coupling @ step) / heading_information)
    if abs(heading) > _ODD_HEADING and _is_heading_far_off(seen, meeting):
        return None

    delay_step = covariance @ pull_of_delay[:_HEADING]
    delay_pull = pull_of_delay[_HEADING] - coupling @ delay_step
    lag = (seen.origins[-1] - seen.origins[0]) / max(np.ptp(seen.times), 0.1) * _TIMING_S
    floor = _floor(size_m) + np.outer(lag, lag)
    return Estimate(
        position=meeting.point + step[_POINT],
        per_heading=per_heading[_POINT],
        covariance=of_point + floor,
        gps_covariance=gps_spread @ gps_spread,
        heading_information=float(heading_information),
        heading=heading,
        range_m=range_m,
        size_m=size_m,
        time=float(seen.times.mean()),
        per_delay=delay_step[_POINT],
        heading_per_delay=float(delay_pull / heading_information),
    )


def along_ray(view: View, range_m: float, range_sigma: float) -> Estimate:
    """A point from one view, and a range that a depth map gave."""
    size_m, spread = view.angular_size * range_m, _gps_spread(view.up, *view.gps_sigma)
    sideways = range_m * math.hypot(view.angle_sigma, _ATTITUDE_OFFSET, _ATTITUDE_DRIFT)
    covariance = np.outer(view.ray, view.ray) * range_sigma**2 + _floor(size_m)
    return Estimate(
        position=view.origin + range_m * view.ray,
        per_heading=np.cross(view.up, range_m * view.ray),
        covariance=covariance + _across(view.ray[None])[0] * sideways**2,
        gps_covariance=spread @ spread,
        heading_information=0.0,
        heading=0.0,
        range_m=range_m,
        size_m=size_m,
        time=view.time,
        method=BY_DEPTH,
        per_delay=view.per_delay[0] + np.cross(view.per_delay[1], range_m * view.ray),
    )


def has_ample_parallax(views: Sequence[View]) -> bool:
    """If such views give no point, they disagree, and no range would mend that."""
    return _has_parallax(np.array([view.ray for view in views]), _AMPLE_PARALLAX)


def gps_wander_m(gps_sigma: float, seconds: float) -> float:
    return gps_sigma * math.sqrt(min(1.0, seconds / _GPS_DRIFT_S))


def _gps_spread(up: Floats, sigma: float, sigma_up: float) -> Floats:
    return sigma * _IDENTITY + (sigma_up - sigma) * np.outer(up, up)


def _floor(size_m: float) -> Floats:
    return _IDENTITY * (_MOUNT_M**2 + (_CENTRE_SHARE * size_m) ** 2)


def _has_parallax(rays: Floats, angle: float) -> bool:
    return len(rays) > 1 and bool((rays @ rays.T).min() <= math.cos(angle))


def _from_wander(seen: _Rays, gps_sigma: float, range_m: float) -> Floats:
    """A GPS that wanders during a hover looks like a baseline, and stretches the range with it.

    Stills have this error in each view's own sigma.
    """
    if seen.are_stills.all():
        return np.zeros((3, 3))
    ray = seen.rays[len(seen.rays) // 2]
    offsets = (seen.origins - seen.origins.mean(axis=0)) @ _across(ray[None])[0]
    baseline = max(2 * float(lengths(offsets).max()), 1e-3)
    wander = gps_wander_m(gps_sigma, np.ptp(seen.times))
    return np.outer(ray, ray) * (range_m * wander / baseline) ** 2


def _is_heading_far_off(seen: _Rays, meeting: _Meeting) -> bool:
    """Whether the rays would meet much better if all were turned far round, as if given in NED."""
    rays, origins = seen.rays[meeting.trust > 0.5], seen.origins[meeting.trust > 0.5]
    if len(rays) < _LEAST_VIEWS_FOR_IT:
        return False
    up, angles = seen.ups[-1], _ANY_HEADING[:, None, None]
    upright = np.outer(rays @ up, up)
    turned = upright + np.cos(angles) * (rays - upright) + np.sin(angles) * np.cross(up, rays)
    across = len(rays) * _IDENTITY - turned.transpose(0, 2, 1) @ turned
    pulls = (origins - turned * dots(turned, origins)[..., None]).sum(axis=1)
    offsets = np.linalg.solve(across, pulls[..., None]).transpose(0, 2, 1) - origins
    misses = lengths(offsets / lengths(offsets)[..., None] - turned).mean(axis=1)
    is_near = np.abs(_ANY_HEADING) <= _MOST_HEADING
    return bool(misses[~is_near].min() < misses[is_near].min() / 2)


def _filled_in(per_delays: Floats) -> Floats:
    """The first frames have no poses before them to tell theirs by, and take the mean."""
    is_known = per_delays.any(axis=(1, 2), keepdims=True)
    return np.where(is_known, per_delays, per_delays.sum(axis=0) / max(is_known.sum(), 1))


def _across(directions: Floats) -> Floats:
    """For each direction, the matrix that removes a vector's part along it."""
    return _IDENTITY - directions[:, :, None] * directions[:, None, :]


def _typical(misses: Floats) -> float:
    """The median, but at least the one sigma that is expected."""
    return max(1.0, float(np.sort(misses)[len(misses) // 2]))


def _meet(seen: _Rays) -> _Meeting:
    """Least squares, reweighted so that a stray box counts for nothing."""
    across, weights = _across(seen.rays), np.ones(len(seen.rays))
    pulls = np.einsum("nij,nj->ni", across, seen.origins)
    for _ in range(_REWEIGHTINGS + 1):
        point = np.linalg.solve((weights @ across.reshape(-1, 9)).reshape(3, 3), weights @ pulls)
        offsets = point - seen.origins
        ranges = lengths(offsets).clip(min=1e-3)
        directions = offsets / ranges[:, None]
        sigmas = np.hypot(seen.angle_sigmas, seen.position_sigmas / ranges)
        misses = lengths(seen.rays - directions) / sigmas
        trust = 1 / (1 + (misses / (_OUTLIER_SIGMAS * _typical(misses))) ** 4)
        weights = trust / (sigmas * ranges) ** 2
    return _Meeting(point, ranges, directions, sigmas, trust)


def _normal_equations(
    seen: _Rays, meeting: _Meeting, gps_spread: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """For the point's correction and the shared errors. None if even those cannot fit the rays.

    The second right-hand side is what one sigma of an unmeasured delay would add.
    """
    elapsed = (seen.times - seen.times.mean())[:, None, None]
    span = float(np.ptp(seen.times))
    sideways = _across(meeting.directions) / meeting.ranges[:, None, None]
    turning = (seen.rays @ _CROSS).reshape(-1, 3, 3)  # turning @ angles = angles x ray
    # The shared errors, but for the heading, are in units of their own sigma: each prior is 1.
    jacobian = np.concatenate(
        [
            -sideways,
            turning * _ATTITUDE_OFFSET,
            turning * (elapsed * (_ATTITUDE_DRIFT / max(span, _ATTITUDE_DRIFT_S))),
            sideways @ gps_spread * (elapsed / max(span, _GPS_DRIFT_S)),
            (turning @ seen.ups[-1])[..., None],
        ],
        axis=2,
    )
    whiten = np.sqrt(meeting.trust) / meeting.sigmas
    rows = (jacobian * whiten[:, None, None]).reshape(-1, _HEADING + 1)
    misses = ((meeting.directions - seen.rays) * whiten[:, None]).ravel()
    information, pull = rows.T @ rows, rows.T @ misses

    fitted = np.linalg.solve(information + _PRIORS + _ANY_LIKELY_HEADING, pull)
    unexplained = _typical(lengths((misses - rows @ fitted).reshape(-1, 3)))
    shared_sigmas = np.abs(fitted[_SHARED]).max()
    if unexplained > _OUTLIER_SIGMAS or shared_sigmas > _MOST_SHARED_SIGMAS:
        return None
    shifts, turns = _filled_in(seen.per_delays).transpose(1, 0, 2)
    delayed = np.einsum("nij,nj->ni", sideways, shifts) + np.einsum("nij,nj->ni", turning, turns)
    pull_of_delay = -rows.T @ (delayed * whiten[:, None]).ravel()
    weight = unexplained**-2
    return information * weight + _PRIORS, pull * weight, pull_of_delay * weight
