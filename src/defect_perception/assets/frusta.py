"""What frames had in view, and how sharply. `clear` and `gone` rest on this."""

import math

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.assets.image_quality import ImageQuality
from defect_perception.geometry.camera import Camera

DISC_M = 0.255
_MOST_BLUR = 0.075  # Of a disc's width.
_WIDEST = math.tan(math.radians(70))

# A frustum is one row of numbers, so that many are tested at once, and stored as they are.
ORIGIN, ROTATION, HALF_VIEW, FOCAL_PX, SHARP_FROM_PX = (
    slice(0, 3),
    slice(3, 12),
    slice(12, 14),
    14,
    15,
)
NO_FRUSTA: Floats = np.zeros((0, 16))


def frustum(
    origin: Floats, rotation: Floats, camera: Camera, size: tuple[int, int], quality: ImageQuality
) -> Floats:
    """`rotation` is from the optical frame."""
    edges = camera.rays(np.array([(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)]) * size, size)
    tangents = np.abs(edges[:, :2] / edges[:, 2:]).max(axis=1).reshape(2, 2).min(axis=1)
    focal_px = camera.resized(size).matrix[0, 0] * quality.scale * quality.is_well_exposed
    sharp_from_px = quality.blur_px * quality.scale / _MOST_BLUR
    return np.hstack(
        [origin, rotation.ravel(), tangents.clip(max=_WIDEST), focal_px, sharp_from_px]
    )


def is_in_view(frusta: Floats, points: Floats) -> Floats:
    """[frusta, points]"""
    seen = (points - frusta[:, None, ORIGIN]) @ frusta[:, ROTATION].reshape(-1, 3, 3)
    return np.asarray((np.abs(seen[..., :2]) < seen[..., 2:] * frusta[:, None, HALF_VIEW]).all(2))


def disc_px(frusta: Floats, points: Floats) -> Floats:
    """[frusta, points]: how wide a disc there is; 0 if out of view, blurred or badly exposed."""
    ranges = lengths(points - frusta[:, None, ORIGIN]).clip(min=0.1)
    px = DISC_M * frusta[:, FOCAL_PX, None] / ranges
    return px * (px >= frusta[:, SHARP_FROM_PX, None]) * is_in_view(frusta, points)


def moved(frusta: Floats, turn: Floats, shift: Floats) -> Floats:
    """As points that become `points @ turn + shift`."""
    result = frusta.copy()
    result[:, ORIGIN] = frusta[:, ORIGIN] @ turn + shift
    result[:, ROTATION] = (turn.T @ frusta[:, ROTATION].reshape(-1, 3, 3)).reshape(-1, 9)
    return result
