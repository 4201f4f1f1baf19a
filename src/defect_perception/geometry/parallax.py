"""Triangulates image features between two frames whose poses are known."""

from typing import NamedTuple

import cv2
import numpy as np

from defect_perception.arrays import Floats, dots, lengths
from defect_perception.frame import Pixels
from defect_perception.geometry.camera import Camera

_NEAREST_M = 5.0
_SEARCH_STEP_PX, _MOST_STEPS = 6.0, 48
_WINDOW = (9, 9)
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.05)
_SAME_MATCH_PX = 2.5
_UNIQUENESS = 0.8  # The best match's error, as a share of the next one's.
_MOST_MISS = np.radians(0.6)  # From the epipolar line.
_LEAST_BASELINE_M = 0.4


class PosedImage(NamedTuple):
    grey: Pixels
    camera: Camera
    origin: Floats
    rotation: Floats  # From the optical frame to the world.
    stamp: float


class Triangulated(NamedTuple):
    points: Floats  # In the pixels of the later image.
    inverse_range: Floats  # 1 / z
    baselines: Floats  # Across each ray.


def triangulate_features(points: Floats, now: PosedImage, before: PosedImage) -> Triangulated:
    """Leaves out the points that have no sure match, or too little baseline."""
    size = now.grey.shape[1::-1]
    rays = now.camera.rays(points, size)
    turn = before.rotation.T @ now.rotation
    directions = rays / rays[:, 2:] @ turn.T  # In the earlier camera, a point is at
    baseline = (
        now.origin - before.origin
    ) @ before.rotation  # direction + inverse_range * baseline.

    matches, is_sure = _best_matches(points, directions, baseline, now, before)
    seen = before.camera.rays(matches, size)
    across_direction, across_baseline = np.cross(seen, directions), np.cross(seen, baseline)
    baselines = lengths(across_baseline).clip(min=1e-6)
    inverse_range = -dots(across_direction, across_baseline) / baselines**2
    miss = lengths(across_direction + inverse_range[:, None] * across_baseline)
    keep = is_sure & (miss < _MOST_MISS) & (baselines > _LEAST_BASELINE_M)
    return Triangulated(points[keep], inverse_range[keep], baselines[keep])


def _best_matches(
    points: Floats, directions: Floats, baseline: Floats, now: PosedImage, before: PosedImage
) -> tuple[Floats, Floats]:
    """A pyramid would follow the background and lose the lattice before it. So a small window is
    tried from many places along each epipolar line.
    """
    size = now.grey.shape[1::-1]
    focal_px = now.camera.resized(size).matrix[0, 0]
    reach_px = focal_px * float(lengths(baseline)) / _NEAREST_M
    steps = int(np.clip(reach_px / _SEARCH_STEP_PX, 2, _MOST_STEPS))
    tried = directions[:, None] + np.linspace(0, 1 / _NEAREST_M, steps)[:, None] * baseline
    places = before.camera.pixels(tried.reshape(-1, 3), size).astype(np.float32)
    inside = (tried[..., 2].ravel() > 0.1) & ((places > 0) & (places < size)).all(axis=1)

    errors: Floats = np.full(len(places), np.inf)
    if inside.any():
        # OpenCV counts from a pixel's centre.
        found, is_found, error = cv2.calcOpticalFlowPyrLK(
            now.grey,
            before.grey,
            (np.repeat(points, steps, axis=0)[inside] - 0.5).astype(np.float32),
            places[inside] - 0.5,
            winSize=_WINDOW,
            maxLevel=0,
            criteria=_STOP,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        places[inside] = found.reshape(-1, 2) + 0.5
        errors[inside] = np.where(is_found.ravel(), error.ravel(), np.inf)
    places, errors = np.nan_to_num(places).reshape(-1, steps, 2), errors.reshape(-1, steps)
    best = places[np.arange(len(points)), errors.argmin(axis=1)]
    rivals = np.where(lengths(places - best[:, None]) > _SAME_MATCH_PX, errors, np.inf).min(axis=1)
    return best.astype(float), np.isfinite(rivals) & (errors.min(axis=1) < _UNIQUENESS * rivals)
