"""Cuts a band out of a frame along a string, and makes it straight."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from defect_perception.arrays import Floats
from defect_perception.frame import Pixels
from defect_perception.inference.letterbox import PADDING
from defect_perception.inference.reader.maps import STRIP_HEIGHT

_WIDTH_STEP = 16  # The network's coarsest cell, so that a strip reads alike wherever it is placed.
_MOST_SAMPLES, _WIDEST = 4, 4096


@dataclass(frozen=True, eq=False)
class Strip:
    """Its middle line is a parabola over the chord from `start`, as a string sags."""

    start: Floats
    direction: Floats
    sag: Floats  # The parabola's coefficients, in the frame's pixels.
    along: float  # This and the next are its pixels for each of the frame's.
    across: float
    width: int

    @classmethod
    def through(
        cls, points: Floats, along: float, across: float, margins: tuple[float, float]
    ) -> "Strip":
        """`margins` are added before the first point and after the last, in the strip's pixels."""
        length = math.dist(points[0], points[-1])
        direction = (points[-1] - points[0]) / length
        width = _WIDTH_STEP * math.ceil((length * along + sum(margins)) / _WIDTH_STEP)
        spare = width - length * along - sum(margins)
        start = points[0] - direction * (margins[0] + spare / 2) / along
        forward, aside = (points - start) @ direction, (points - start) @ _normal(direction)
        sag = np.polyfit(forward, aside, min(2, len(points) - 1))
        return cls(start, direction, sag, along, across, min(width, _WIDEST))

    def to_frame(self, x: Floats, y: Floats) -> Floats:
        """[..., 2], for coordinates that broadcast."""
        forward = x / self.along
        aside = np.polyval(self.sag, forward) + (y - STRIP_HEIGHT / 2) / self.across
        along, across = self.direction, _normal(self.direction)
        return np.stack(
            [self.start[i] + forward * along[i] + aside * across[i] for i in (0, 1)], -1
        )

    def cut(self, pixels: Pixels) -> Pixels:
        """Where it shrinks the frame, each pixel is the mean of several samples."""
        samples = min(math.ceil(0.8 / min(self.along, self.across)), _MOST_SAMPLES)
        x, y = ((np.arange(n * samples) + 0.5) / samples for n in (self.width, STRIP_HEIGHT))
        middle = (self.to_frame(x, np.array(STRIP_HEIGHT / 2)) - 0.5).astype(np.float32)
        aside = np.outer((y - STRIP_HEIGHT / 2) / self.across, _normal(self.direction))
        places = (np.add.outer(aside[:, i].astype(np.float32), middle[:, i]) for i in (0, 1))
        fine = cv2.remap(
            pixels, next(places), next(places), cv2.INTER_LINEAR, None, 0, (PADDING,) * 3
        )
        return cv2.resize(fine, (self.width, STRIP_HEIGHT), interpolation=cv2.INTER_AREA)


def _normal(direction: Floats) -> Floats:
    return direction[::-1] * (-1, 1)
