"""How badly each track fits each new box: a squared distance in sigmas, [tracks, boxes]."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, dots, lengths
from defect_perception.geometry.triangulation import MAX_RANGE_M, MIN_RANGE_M, View
from defect_perception.inspection.cadence import Cadence
from defect_perception.inspection.observation import Observation
from defect_perception.inspection.track import Track

_LOG_SIZE_SIGMA = 0.45
_SHARE_OF_BOX = 0.2
_TURN_DRIFT = math.radians(0.3)  # A second.
_INVERSE_RANGE_SIGMA = 0.07
_LONGEST_IMAGE_GAP_S = 2.0
_SAME_PHOTO_SHARE = 0.02


class RayFit(NamedTuple):
    cost: Floats
    inverse_range: Floats  # What the pair would make of 1 / range from the new view,
    variance: Floats  # and how sure it would be.


def fit_rays(tracks: Sequence[Track], views: Sequence[View], cadence: Cadence) -> RayFit:
    """Slides each track's point along its last ray to where it best meets each new ray.

    This follows a point through any motion of the aircraft, before its range is known.
    """
    last = [track.last_view for track in tracks if track.last_view]
    times, origins, rays, sizes, sigmas, jitters, *_ = map(np.array, zip(*last, strict=True))
    prior, prior_variance = np.array([track.inverse_range for track in tracks]).T[:, :, None]
    new_rays = np.array([view.ray for view in views])
    new_sizes, new_sigmas = np.array([(view.angular_size, view.angle_sigma) for view in views]).T
    now = views[0]

    drift = np.minimum((now.time - times) * _TURN_DRIFT, cadence.most_turn_drift)
    noise = sigmas**2 + drift**2 + (_SHARE_OF_BOX * sizes) ** 2
    noise += (jitters**2 + now.position_sigma**2) * prior[:, 0] ** 2
    noise = noise[:, None] + new_sigmas**2

    # From the new view the point lies along ray + inverse_range * baseline.
    baselines = origins - now.origin
    ray_along, baseline_along = rays @ new_rays.T, baselines @ new_rays.T
    baseline_across = dots(baselines, baselines)[:, None] - baseline_along**2
    mixed = dots(rays, baselines)[:, None] - ray_along * baseline_along
    variance = 1 / (baseline_across / noise + 1 / prior_variance)
    inverse_range = variance * (prior / prior_variance - mixed / noise)
    inverse_range = inverse_range.clip(cadence.stands_alone / MAX_RANGE_M, 1 / MIN_RANGE_M)

    range_ratio = lengths(rays[:, None] + inverse_range[..., None] * baselines[:, None]).clip(
        min=1e-6
    )
    cosine = (ray_along + inverse_range * baseline_along) / range_ratio
    cost = 2 * (1 - cosine) / noise + (inverse_range - prior) ** 2 / prior_variance
    cost += (np.log(new_sizes * range_ratio / sizes[:, None]) / _LOG_SIZE_SIGMA) ** 2
    inverse_range /= range_ratio
    return RayFit(
        cost, inverse_range, variance / range_ratio**2 + (_INVERSE_RANGE_SIGMA * inverse_range) ** 2
    )


def fit_in_image(tracks: Sequence[Track], seen: Observation) -> Floats:
    """For frames with no pose: a box keeps its velocity in the image."""
    boxes, new_boxes = np.array([track.box for track in tracks]), seen.defects.boxes
    sizes, new_sizes = (
        np.sqrt((b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])) for b in (boxes, new_boxes)
    )
    if seen.cadence.stands_alone:
        # Stills may show anything. Only the very same box in the next one is the same defect.
        follows = np.array([track.last_index == seen.index - 1 for track in tracks])
        moved = np.abs(boxes[:, None] - new_boxes).max(axis=2) / (
            _SAME_PHOTO_SHARE * sizes[:, None]
        )
        return np.where(follows[:, None], moved**2, np.inf)

    gaps = np.array([seen.time - track.last_time for track in tracks])
    velocities = np.array([track.velocity for track in tracks])
    expected = (boxes[:, :2] + boxes[:, 2:]) / 2 + velocities * gaps[:, None]
    # An unknown velocity may cross a fifth of the frame in a second; a known one changes less.
    speeds = np.array([0.2 if track.hits == 1 else 0.04 for track in tracks]) * seen.size[0]
    sigmas = 0.3 * sizes + 0.004 * seen.size[0] + speeds * gaps.clip(max=0.5)
    distances = lengths(expected[:, None] - (new_boxes[:, :2] + new_boxes[:, 2:]) / 2)
    cost = (distances / sigmas[:, None]) ** 2
    cost += (np.log(new_sizes / sizes[:, None]) / _LOG_SIZE_SIGMA) ** 2
    return np.where(gaps[:, None] <= _LONGEST_IMAGE_GAP_S, cost, np.inf)
