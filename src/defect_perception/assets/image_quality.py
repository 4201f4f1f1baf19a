"""How well a frame shows the hardware in it."""

import math
from statistics import median_high, median_low
from typing import NamedTuple

import cv2
import numpy as np

from defect_perception.detections import Detections
from defect_perception.frame import Picture, Pixels
from defect_perception.pictures import resize

_MOST_BOXES, _PATCH_PX = 3, 256
_DARK, _BURNT, _FLAT = 40, 245, 20  # Grey levels.
_PROBE_SIGMA = 2.0
_DIRECTIONS = np.array([[1, 0], [0, 1], [0.707, 0.707], [0.707, -0.707]], np.float32)


class ImageQuality(NamedTuple):
    is_well_exposed: bool = True
    blur_px: float = 0.0  # Sigma, in the worst direction and the frame's pixels.
    scale: float = 1.0  # At most this share of the frame's detail reaches the network.


def image_quality(picture: Picture, hardware: Detections, scale: float) -> ImageQuality:
    """That of the likeliest hardware, or else of the middle of the frame."""
    size = np.array(np.tile(picture.size, 2))
    across, down = (size[:2] * scale).round().astype(int).clip(1)
    pixels, exposures, blurs = picture.bgr(across, down), [], []
    for box in hardware.boxes[:_MOST_BOXES].tolist() or [size * (0.35, 0.35, 0.65, 0.65)]:
        x1, y1, x2, y2 = np.add(np.multiply(box, scale), (0, 0, 1, 1)).astype(int)
        patch = pixels[min(y1, down - 1) : y2, min(x1, across - 1) : x2]
        shrink = min(1.0, _PATCH_PX / math.sqrt(patch.size / 3))
        width, height = (max(1, round(side * shrink)) for side in patch.shape[1::-1])
        grey = cv2.cvtColor(resize(patch, width, height), cv2.COLOR_BGR2GRAY)
        low, quarter, high = np.percentile(grey, (2, 25, 98))
        exposures.append(bool(high > _DARK and quarter < _BURNT and high - low > _FLAT))
        blurs.append(_blur(grey) / shrink / scale)
    return ImageQuality(median_low(exposures), median_high(blurs), scale)


def _blur(grey: Pixels) -> float:
    """More blur flattens a sharp edge a lot, and a blurred one little."""
    given = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.7)  # Noise is no edge.
    before, after = map(_steepest, (given, cv2.GaussianBlur(given, (0, 0), _PROBE_SIGMA)))
    ratio = max(float((before / after.clip(min=1e-6)).min()), 1.001)
    return _PROBE_SIGMA / math.sqrt(ratio**2 - 1)


def _steepest(grey: Pixels) -> Pixels:
    slopes = [cv2.Sobel(grey, -1, *order).ravel() for order in ((1, 0), (0, 1))]
    return np.percentile(np.abs(_DIRECTIONS @ slopes), 99, axis=1)
