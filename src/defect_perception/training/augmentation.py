"""Random changes of view and light, so that a few hundred photos stand for many flights."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.frame import Pixels

_MAX_TILT_DEGREES = 12.0
_MAX_STRETCH = 1.25


def random_view(rng: np.random.Generator, scale: float) -> NDArray[np.float64]:
    """A 2x2 matrix that scales, stretches, mirrors, and sometimes turns or tilts."""
    stretch = _MAX_STRETCH ** rng.uniform(-0.5, 0.5)
    mirror = np.where(rng.random(2) < (0.5, 0.25), -1.0, 1.0)
    degrees = 90.0 * (rng.random() < 0.3)
    if rng.random() < 0.4:
        degrees += rng.uniform(-_MAX_TILT_DEGREES, _MAX_TILT_DEGREES)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]]) * (scale * mirror * (stretch, 1 / stretch))


def move_boxes(
    boxes: NDArray[np.float32], view: NDArray[np.float64], shift: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Boxes after `view` and `shift`.

    Each is moved as its inscribed ellipse: the box around its tilted corners would be too loose.
    """
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ view.T + shift
    halves = np.sqrt(np.square((boxes[:, 2:] - boxes[:, :2]) / 2) @ np.square(view).T)
    return np.hstack([centres - halves, centres + halves])


def random_light(rng: np.random.Generator, image: Pixels) -> Pixels:
    """Changes hue, saturation, exposure and sharpness."""
    hue = rng.uniform(-math.pi, math.pi) if rng.random() < 0.15 else rng.normal(0, 0.12)
    turn_about_grey = cv2.Rodrigues(np.full(3, hue / math.sqrt(3)))[0]
    saturation = rng.uniform(0.5, 1.4)
    colour = (saturation * np.eye(3) + (1 - saturation) / 3) @ turn_about_grey
    image = cv2.transform(image, colour * rng.uniform(0.93, 1.07, (3, 1)))

    levels = np.linspace(0, 1, 256) ** (1.5 ** rng.uniform(-1, 1)) * rng.uniform(0.7, 1.25)
    haze = rng.uniform(0, 0.35) * (rng.random() < 0.25)
    levels = (1 - haze) * levels + haze * 0.7
    image = cv2.LUT(image, (levels.clip(0, 1) * 255).round().astype(np.uint8))

    if rng.random() < 0.15:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 1.2), sigmaY=rng.uniform(0.3, 1.2))
    if rng.random() < 0.15:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
        decoded = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
        assert decoded is not None
        image = decoded
    return image
