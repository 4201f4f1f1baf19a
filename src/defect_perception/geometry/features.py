"""Finds corners in a frame, and follows them into the next."""

import cv2
import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.frame import Pixels

_ROUND_TRIP_PX = 0.7


def corners_of(grey: Pixels, most: int, mask: Pixels | None = None) -> Floats:
    """Counted from the frame's corner."""
    found = cv2.goodFeaturesToTrack(grey, most, 0.01, grey.shape[1] / 30, mask=mask)
    return np.zeros((0, 2)) if found is None else found[:, 0].astype(float) + 0.5


def followed(before: Pixels, now: Pixels, points: Floats) -> tuple[Floats, Floats, Pixels]:
    """The points that lead back to where they began: then, now, and which they are."""
    if not len(points):
        return points, points, np.zeros(0, bool)
    start = (points - 0.5).astype(np.float32)
    there, is_there, _ = cv2.calcOpticalFlowPyrLK(before, now, start, start.copy())
    back, is_back, _ = cv2.calcOpticalFlowPyrLK(now, before, there, there.copy())
    is_kept = np.logical_and(is_there, is_back)[:, 0]
    is_kept &= lengths(np.subtract(back, start, dtype=float)) < _ROUND_TRIP_PX
    is_kept &= ((there > 0) & (there < np.subtract(now.shape[::-1], 1))).all(axis=1)
    return points[is_kept], there[is_kept].astype(float) + 0.5, is_kept
