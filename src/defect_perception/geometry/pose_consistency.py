"""Whether the scene moves through the frames as the poses and the calibration say that it must."""

import math
from collections import deque

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats, dots, lengths
from defect_perception.geometry.features import corners_of, followed
from defect_perception.geometry.parallax import PosedImage
from defect_perception.geometry.triangulation import MIN_RANGE_M
from defect_perception.obstacles import Reason

IMAGE_PX, EVERY_S = 320, 0.25
_LONGEST_GAP_S = 0.7
_FEATURES, _LEAST_FEATURES = 80, 20
_TOLERANCE, _SHARE_OF_TURN, _POSITION_ERROR_M = math.radians(0.5), 0.06, 0.1
_AMISS_SHARE = 0.3  # Of the features: near ones can often be explained by another range.
_FROZEN_AFTER_M = 2.0
_REMEMBERED, _AMISS_PAIRS, _SOUND_PAIRS = 12, 3, 3
_STILL_ANGLE, _STILL_M, _SETTLING_S = math.radians(0.15), 0.25, 1.0
# An airframe that turns no faster than this, for longer than any camera's delay, is steady.
_STEADY_TURN, _STEADY_S = math.radians(1.0), 1.2
_GIMBAL_TURN, _NEAREST_SCENE_M = math.radians(5.0), 8.0
_OTHER_COURSES = np.radians(np.arange(20, 341, 10))
_CLEAR_MISS, _CLEARLY_BETTER, _OFF_COURSE_PAIRS = math.radians(0.15), 0.5, 4


class PoseConsistencyCheck:
    def __init__(self) -> None:
        self.is_frozen = False
        self.sound_until = -math.inf
        self._disagrees = self._is_off_course = self._has_unreported_gimbal = False
        self._failed_turn = 0.0
        self._first_alike: PosedImage | None = None  # With the very pixels of the last.
        self._telling_pairs = 0  # Sound ones since, with such a turn.
        self._last: PosedImage | None = None
        self._amiss: deque[bool] = deque(maxlen=_REMEMBERED)
        self._course_misses: deque[Floats] = deque(maxlen=_REMEMBERED)
        self._slewed_at = self._turned_at = -math.inf
        self._picture_turn = np.zeros(3)  # That a steady airframe does not explain.

    @property
    def is_lost(self) -> bool:
        """Then the positions that were given since `sound_until` are wrong too."""
        return self._disagrees or self._is_off_course or self._has_unreported_gimbal

    @property
    def reason(self) -> Reason | None:
        """Why the frames may give no positions now."""
        is_settling = self._last and self._last.stamp - self._slewed_at < _SETTLING_S
        holds = {
            Reason.FROZEN: self.is_frozen,
            Reason.UNREPORTED_GIMBAL: self._has_unreported_gimbal,
            Reason.VIEWS_DISAGREE: self._disagrees,
            Reason.OFF_COURSE: self._is_off_course,
            Reason.HEADING_SETTLES: is_settling,
        }
        return next(filter(holds.get, holds), None)

    @property
    def is_suspect(self) -> bool:
        """A hover or a straight pass agrees with a wrong zoom or delay too, and clears nothing."""
        return self._failed_turn > 0 and self._telling_pairs < _REMEMBERED

    def add(self, now: PosedImage, angle_sigma: float, is_mount_assumed: bool = False) -> None:
        before, self._last = self._last, now
        if self._has_unreported_gimbal and not is_mount_assumed:  # Its attitude has come.
            self._has_unreported_gimbal = self._disagrees = False
            self._failed_turn, before = 0.0, None
            self._amiss.clear()
            self._course_misses.clear()
        if not (self._first_alike and np.array_equal(self._first_alike.grey, now.grey)):
            self._first_alike, self.is_frozen = now, False
        if not before or before.grey.shape != now.grey.shape:
            return
        if now.stamp - before.stamp > _LONGEST_GAP_S:
            return
        pixels = followed(before.grey, now.grey, corners_of(before.grey, _FEATURES))[:2]
        if len(pixels[0]) < _LEAST_FEATURES:
            return
        # A straight pass agrees with a picture that never changes, as if all were far away.
        self.is_frozen |= math.dist(self._first_alike.origin, now.origin) > _FROZEN_AFTER_M
        seen = [
            x.camera.rays(p, x.grey.shape[::-1]) for x, p in zip((before, now), pixels, strict=True)
        ]
        then, here = seen[0] @ before.rotation.T, seen[1] @ now.rotation.T
        baseline = before.origin - now.origin
        turn = math.hypot(*cv2.Rodrigues(before.rotation.T @ now.rotation)[0].ravel())
        tolerance = _TOLERANCE + _SHARE_OF_TURN * turn + 3 * angle_sigma
        is_amiss = bool(np.mean(_misses(then, here, baseline) > tolerance) > _AMISS_SHARE)
        if turn > _STEADY_TURN:
            self._turned_at = now.stamp
        is_still = np.median(lengths(seen[1] - seen[0])) < _STILL_ANGLE
        if is_still and math.hypot(*baseline) < _STILL_M:
            if is_amiss:  # The estimate moves, and not the camera. That tells nothing of the mount.
                self._slewed_at = now.stamp
                return
        else:
            self._follow_the_course(then, here, baseline)
        is_steady = now.stamp - self._turned_at > _STEADY_S
        self._follow_the_picture(then, here, baseline, is_amiss and is_steady and is_mount_assumed)
        self._judge(is_amiss, turn, now.stamp)

    def _judge(self, is_amiss: bool, turn: float, stamp: float) -> None:
        self._amiss.append(is_amiss)
        self._disagrees = sum(self._amiss) >= (1 if self._disagrees else _AMISS_PAIRS)
        if self._disagrees and is_amiss:
            self._failed_turn, self._telling_pairs = max(turn, 1e-9), 0
        elif not is_amiss:
            self._telling_pairs += turn >= self._failed_turn / 2
        is_sound = len(self._amiss) >= _SOUND_PAIRS and not any(self._amiss)
        if is_sound and not (self.is_lost or self._fits_another_course()):
            self.sound_until = stamp

    def _follow_the_picture(
        self, then: Floats, here: Floats, baseline: Floats, is_unexplained: bool
    ) -> None:
        """A camera that has once turned by itself points who knows where, even after it stops."""
        turn = np.zeros(3)
        if is_unexplained:
            turn = Rotation.align_vectors(here, then)[0].as_rotvec()
        is_parallax = math.hypot(*turn) <= math.hypot(*baseline) / _NEAREST_SCENE_M
        self._picture_turn = np.zeros(3) if is_parallax else self._picture_turn + turn
        self._has_unreported_gimbal |= math.hypot(*self._picture_turn) > _GIMBAL_TURN

    def _follow_the_course(self, then: Floats, here: Floats, baseline: Floats) -> None:
        """A heading that is far off, as from NED, misses by little in one pair, but in each."""
        if math.hypot(*baseline[:2]) < _STILL_M:
            return
        (east, north, up), angles = baseline, np.append(0, _OTHER_COURSES)
        cos, sin = np.cos(angles), np.sin(angles)
        courses = np.column_stack(
            [cos * east - sin * north, sin * east + cos * north, up + 0 * cos]
        )
        misses = _misses(then, here, courses[:, None], position_error_m=0.0)
        self._course_misses.append(np.median(misses, axis=1))
        if len(self._course_misses) >= _OFF_COURSE_PAIRS:
            self._is_off_course = self._fits_another_course()

    def _fits_another_course(self) -> bool:
        if not self._course_misses:
            return False
        ours, *others = np.median(self._course_misses, axis=0).tolist()
        return bool(ours > _CLEAR_MISS and min(others) < _CLEARLY_BETTER * ours)


def _misses(
    then: Floats, now: Floats, baseline: Floats, position_error_m: float = _POSITION_ERROR_M
) -> Floats:
    """By what angle each new ray misses the old one, at the range that suits it best."""
    shift, parallax = now - then, baseline - then * dots(then, baseline)[..., None]
    inverse_range = (dots(shift, parallax) / dots(parallax, parallax).clip(min=1e-9)).clip(
        0, 1 / MIN_RANGE_M
    )
    return lengths(shift - inverse_range[..., None] * parallax) - position_error_m * inverse_range
