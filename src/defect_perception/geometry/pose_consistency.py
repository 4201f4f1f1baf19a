"""Whether the scene moves through the frames as the poses and the calibration say that it must."""

import math
from collections import deque

import cv2
import numpy as np

from defect_perception.arrays import Floats, dots, lengths
from defect_perception.geometry.features import corners_of, followed
from defect_perception.geometry.parallax import PosedImage
from defect_perception.geometry.triangulation import MIN_RANGE_M

IMAGE_PX, EVERY_S = 320, 0.25
_LONGEST_GAP_S = 0.7
_FEATURES, _LEAST_FEATURES = 80, 20
_TOLERANCE, _SHARE_OF_TURN, _POSITION_ERROR_M = math.radians(0.5), 0.06, 0.1
_AMISS_SHARE = 0.3  # Of the features: near ones can often be explained by another range.
_FROZEN_AFTER_M = 2.0
_REMEMBERED, _AMISS_PAIRS, _SOUND_PAIRS = 12, 3, 3


class PoseConsistencyCheck:
    def __init__(self) -> None:
        self.is_lost = self.is_frozen = False
        self.sound_until = -math.inf
        self._failed_turn = 0.0
        self._first_alike: PosedImage | None = None  # With the very pixels of the last.
        self._telling_pairs = 0  # Sound ones since, with such a turn.
        self._last: PosedImage | None = None
        self._amiss: deque[bool] = deque(maxlen=_REMEMBERED)

    @property
    def is_suspect(self) -> bool:
        """A hover or a straight pass agrees with a wrong zoom or delay too, and clears nothing."""
        return self._failed_turn > 0 and self._telling_pairs < _REMEMBERED

    def add(self, now: PosedImage, angle_sigma: float) -> None:
        before, self._last = self._last, now
        if not (self._first_alike and np.array_equal(self._first_alike.grey, now.grey)):
            self._first_alike, self.is_frozen = now, False
        if not before or before.grey.shape != now.grey.shape:
            return
        if now.stamp - before.stamp > _LONGEST_GAP_S:
            return
        then, here = followed(before.grey, now.grey, corners_of(before.grey, _FEATURES))[:2]
        if len(then) < _LEAST_FEATURES:
            return
        # A straight pass agrees with a picture that never changes, as if all were far away.
        self.is_frozen |= math.dist(self._first_alike.origin, now.origin) > _FROZEN_AFTER_M
        rays = (
            x.camera.rays(p, x.grey.shape[::-1]) @ x.rotation.T
            for x, p in ((before, then), (now, here))
        )
        turn = math.hypot(*cv2.Rodrigues(before.rotation.T @ now.rotation)[0].ravel())
        tolerance = _TOLERANCE + _SHARE_OF_TURN * turn + 3 * angle_sigma
        misses = _misses(*rays, baseline=before.origin - now.origin)
        self._amiss.append(bool(np.mean(misses > tolerance) > _AMISS_SHARE))
        self.is_lost = sum(self._amiss) >= (1 if self.is_lost else _AMISS_PAIRS)
        if self.is_lost and self._amiss[-1]:
            self._failed_turn, self._telling_pairs = max(turn, 1e-9), 0
        elif not self._amiss[-1]:
            self._telling_pairs += turn >= self._failed_turn / 2
        if len(self._amiss) >= _SOUND_PAIRS and not any(self._amiss):
            self.sound_until = now.stamp


def _misses(*rays: Floats, baseline: Floats) -> Floats:
    """By what angle each new ray misses the old one, at the range that suits it best."""
    then, now = rays
    shift, parallax = now - then, baseline - then * dots(then, baseline)[:, None]
    inverse_range = (dots(shift, parallax) / dots(parallax, parallax).clip(min=1e-9)).clip(
        0, 1 / MIN_RANGE_M
    )
    return lengths(shift - inverse_range[:, None] * parallax) - _POSITION_ERROR_M * inverse_range
