"""From pixels to directions."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.obstacles import Obstacle

_ASPECT_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Camera:
    """A calibration as ROS gives it: pixel (0, 0) is the centre of the first pixel."""

    size: tuple[int, int]
    matrix: Floats
    distortion: Floats = field(default_factory=lambda: np.zeros(5))
    fisheye: bool = False
    stamp: float = 0.0  # Of the frame from which it holds.
    projection: Floats | None = None  # The matrix of its rectified frames, if that differs.
    fault: Obstacle | None = None  # Why it cannot be right, if so.

    @classmethod
    def pinhole(cls, size: tuple[int, int], focal_px: float) -> "Camera":
        x, y = ((side - 1) / 2 for side in size)
        return cls(size, np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1]]))

    def rectified(self) -> "Camera":
        matrix = self.matrix if self.projection is None else self.projection
        return Camera(self.size, matrix, stamp=self.stamp)

    def describes(self, size: tuple[int, int]) -> bool:
        """A scaled frame shows the same view. One of another shape was cropped, who knows where."""
        aspects = size[0] / size[1], self.size[0] / self.size[1]
        return math.isclose(*aspects, rel_tol=_ASPECT_TOLERANCE)

    def resized(self, size: tuple[int, ...]) -> "Camera":
        """The calibration of a scaled copy of the frame."""
        matrix, scale = self.matrix.copy(), np.divide(size, self.size)
        matrix[:2] *= scale[:, None]
        matrix[:2, 2] += (scale - 1) / 2
        return Camera((size[0], size[1]), matrix, self.distortion, self.fisheye)

    def pixels(self, directions: Floats, size: tuple[int, ...]) -> Floats:
        """The inverse of `rays`."""
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        zero = np.zeros(3)
        pixels, _ = project(directions[:, None], zero, zero, self.matrix, self.distortion)
        return (pixels[:, 0] + 0.5) * np.divide(size, self.size)

    def rays(self, points: Floats, size: tuple[int, ...]) -> Floats:
        """Unit vectors in the optical frame, for points counted from the corner of a frame."""
        pixels = (points * (self.size[0] / size[0], self.size[1] / size[1]) - 0.5)[:, None]
        undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
        rays = np.ones((len(points), 3))
        rays[:, :2] = undistort(pixels, self.matrix, self.distortion)[:, 0]
        return rays / lengths(rays)[:, None]
