"""Fits a frame into the network's input, and maps boxes back, with one rounding for both."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from defect_perception.frame import Pixels

PADDING = 114


@dataclass(frozen=True)
class Letterbox:
    """A frame of `size`, scaled to `fitted` and placed at `offset`; all are (x, y) in pixels."""

    size: tuple[int, int]
    fitted: tuple[int, int]
    offset: tuple[int, int]

    @classmethod
    def fit(cls, size: tuple[int, int], canvas: tuple[int, int]) -> "Letterbox":
        scale = min(canvas[0] / size[0], canvas[1] / size[1])
        width, height = (max(1, round(side * scale)) for side in size)
        return cls(size, (width, height), ((canvas[0] - width) // 2, (canvas[1] - height) // 2))

    def place(self, fitted_image: Pixels, canvas: Pixels, padding: int = PADDING) -> None:
        (x, y), (width, height) = self.offset, self.fitted
        canvas.fill(padding)
        canvas[y : y + height, x : x + width] = fitted_image

    def to_frame(self, boxes: NDArray[np.float32]) -> NDArray[np.float32]:
        """Boxes on the canvas, in the frame's pixels and cut to its edges."""
        size = np.array(self.size * 2)
        in_frame = (boxes - self.offset * 2) * (size / (self.fitted * 2))
        return np.asarray(in_frame.clip(0, size), np.float32)
