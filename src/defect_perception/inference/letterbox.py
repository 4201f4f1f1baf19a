"""Fits a frame, or a part of it, into the network's input, and maps boxes back, with one rounding
for both.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.frame import Pixels
from defect_perception.pictures import resize

PADDING = 114


@dataclass(frozen=True)
class Letterbox:
    """The pixels of `size` from `origin` on, scaled to `fitted` and placed at `offset`."""

    size: tuple[int, int]
    fitted: tuple[int, int]
    offset: tuple[int, int] = (0, 0)
    origin: tuple[int, int] = (0, 0)
    is_mirrored: bool = False

    @classmethod
    def fit(cls, size: tuple[int, int], canvas: tuple[int, int]) -> "Letterbox":
        scale = min(canvas[0] / size[0], canvas[1] / size[1])
        width, height = (max(1, round(side * scale)) for side in size)
        return cls(size, (width, height), ((canvas[0] - width) // 2, (canvas[1] - height) // 2))

    @property
    def scale(self) -> float:
        return max(self.fitted) / max(self.size)

    @property
    def region(self) -> tuple[int, int, int, int]:
        (x, y), (width, height) = self.origin, self.size
        return x, y, x + width, y + height

    def cut(self, pixels: Pixels) -> Pixels:
        x1, y1, x2, y2 = self.region
        return resize(pixels[y1:y2, x1:x2], *self.fitted)

    def place(self, fitted_image: Pixels, canvas: Pixels) -> None:
        (x, y), (width, height) = self.offset, self.fitted
        shown = cv2.flip(fitted_image, 1) if self.is_mirrored else fitted_image
        canvas[y : y + height, x : x + width] = shown

    def to_frame(self, boxes: NDArray[np.float32]) -> NDArray[np.float32]:
        """Boxes on the canvas, in the frame's pixels and cut to the region's edges."""
        size = np.array(self.size * 2)
        in_region = (boxes - self.offset * 2) * (size / (self.fitted * 2))
        if self.is_mirrored:
            in_region[:, [0, 2]] = size[0] - in_region[:, [2, 0]]
        return np.asarray(in_region.clip(0, size) + self.origin * 2, np.float32)

    def holds(self, boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Whether each box on the canvas has its centre here."""
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 - self.offset
        return np.asarray(((centres >= 0) & (centres <= self.fitted)).all(axis=1))
