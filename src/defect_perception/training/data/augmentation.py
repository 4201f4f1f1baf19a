"""Random changes of view and light, so that a few hundred photos stand for many flights."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.frame import Pixels
from defect_perception.training.data.degradations import (
    darkened,
    hazy,
    motion_blurred,
    noisy,
    recompressed,
)

_MAX_TILT_DEGREES = 12.0


def random_view(
    rng: np.random.Generator,
    scale: float,
    most_stretch: float,
    upright: bool,
    any_angle: bool = False,
) -> NDArray[np.float64]:
    """A 2x2 matrix that scales, stretches, mirrors, and sometimes turns or tilts."""
    stretch = most_stretch ** rng.uniform(-0.5, 0.5)
    mirror = np.where(rng.random(2) < (0.5, 0 if upright else 0.25), -1.0, 1.0)
    degrees = 90.0 * (rng.random() < 0.3 and not upright)
    if rng.random() < 0.4:
        degrees += rng.uniform(-_MAX_TILT_DEGREES, _MAX_TILT_DEGREES)
    if any_angle and not upright and rng.random() < 0.7:
        degrees = rng.uniform(0, 360)
    return turn(math.radians(degrees)) * (scale * mirror * (stretch, 1 / stretch))


def turn(radians: float) -> NDArray[np.float64]:
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin], [sin, cos]])


def move_boxes(
    boxes: NDArray[np.float32], view: NDArray[np.float64], shift: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Boxes after `view` and `shift`.

    Each is moved as its inscribed ellipse: the box around its tilted corners would be too loose.
    """
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ view.T + shift
    halves = np.sqrt(np.square((boxes[:, 2:] - boxes[:, :2]) / 2) @ np.square(view).T)
    return np.hstack([centres - halves, centres + halves])


def warped(
    level: NDArray[Any],
    photo_size: Sequence[int],
    view: NDArray[np.float64],
    shift: NDArray[np.float64],
    size: Sequence[int],
    border: int | None,
) -> NDArray[Any]:
    """A copy of a photo at any scale, after `view` and `shift`. Without a `border` it mirrors."""
    from_level = view * np.divide(photo_size, level.shape[1::-1])
    # Boxes count from a pixel's corner and warpAffine from its centre.
    warp = np.column_stack([from_level, shift + from_level.sum(axis=1) / 2 - 0.5])
    if border is None:
        return cv2.warpAffine(level, warp, size, borderMode=cv2.BORDER_REFLECT)
    return cv2.warpAffine(level, warp, size, borderValue=(border,) * 3)


def random_light(rng: np.random.Generator, image: Pixels, recolour: float) -> Pixels:
    """Changes hue, saturation, exposure and sharpness. `recolour` is the chance of any hue."""
    hue = rng.uniform(-math.pi, math.pi) if rng.random() < recolour else rng.normal(0, 0.12)
    turn_about_grey = cv2.Rodrigues(np.full(3, hue / math.sqrt(3)))[0]
    saturation = rng.uniform(0.5, 1.4)
    colour = (saturation * np.eye(3) + (1 - saturation) / 3) @ turn_about_grey
    image = cv2.transform(image, colour * rng.uniform(0.93, 1.07, (3, 1)))

    levels = np.linspace(0, 1, 256) ** (1.5 ** rng.uniform(-1, 1)) * rng.uniform(0.7, 1.25)
    image = cv2.LUT(image, (levels.clip(0, 1) * 255).round().astype(np.uint8))
    return _degraded(rng, image)


def _degraded(rng: np.random.Generator, image: Pixels) -> Pixels:
    if rng.random() < 0.2:
        image = hazy(image, rng.uniform(0, 0.6))
    elif rng.random() < 0.1:
        image = darkened(image, rng.uniform(0.25, 0.7))
    if rng.random() < 0.1:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 1.2), sigmaY=rng.uniform(0.3, 1.2))
    elif rng.random() < 0.1:
        image = motion_blurred(image, rng.uniform(2, 8), rng.uniform(0, math.pi))
    if rng.random() < 0.1:
        image = noisy(image, rng.uniform(2, 14), rng)
    if rng.random() < 0.15:
        image = recompressed(image, int(rng.integers(25, 90)))
    return image
