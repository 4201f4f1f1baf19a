"""What bad weather, a shaking gimbal and a poor link do to a picture."""

import math

import cv2
import numpy as np

from defect_perception.frame import Pixels

_HAZE_LEVEL = 190


def motion_blurred(image: Pixels, length_px: float, radians: float) -> Pixels:
    reach = math.ceil(length_px / 2)
    steps = np.linspace(-length_px / 2, length_px / 2, 8 * reach)
    x, y = (np.outer((math.cos(radians), math.sin(radians)), steps) + reach).round().astype(int)
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    np.add.at(kernel, (y, x), 1 / len(steps))
    return cv2.filter2D(image, -1, kernel)


def hazy(image: Pixels, share: float) -> Pixels:
    return cv2.convertScaleAbs(image, alpha=1 - share, beta=share * _HAZE_LEVEL)


def darkened(image: Pixels, gain: float) -> Pixels:
    return cv2.convertScaleAbs(image, alpha=gain)


def noisy(image: Pixels, deviation: float, rng: np.random.Generator) -> Pixels:
    noise = deviation * rng.standard_normal(image.shape, np.float32)
    return np.asarray((image + noise).clip(0, 255), np.uint8)


def recompressed(image: Pixels, quality: int) -> Pixels:
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    assert decoded is not None
    return decoded
