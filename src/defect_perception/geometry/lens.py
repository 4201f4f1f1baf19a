"""The calibration at any recent moment, for a lens that zooms."""

import math
import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from defect_perception.geometry.camera import Camera
from defect_perception.geometry.poses import TIME_JUMP_S
from defect_perception.obstacles import Obstacle, Reason

_KEPT = 300
_SAME_FRAME_S = 1e-3
_UNZOOMED = 0.08  # A camera's own figure for its view is rougher than a calibration.
_SAME_LENS = 0.15
_ZOOMING = 0.04  # The change between two reports.
_REPORT_HOLDS_S = 3.0


class FieldOfView(NamedTuple):
    stamp: float
    horizontal: float  # Radians.


class Lens:
    """Safe to fill from one thread while another reads."""

    def __init__(self, calibrated: Camera | None = None, is_rectified: bool = False) -> None:
        """A calibration that is given here is never replaced."""
        self._is_fixed, self._is_rectified = calibrated is not None, is_rectified
        self._has_zoomed = False
        calibrated = calibrated.rectified() if calibrated and is_rectified else calibrated
        self._cameras = deque([calibrated] if calibrated else [], _KEPT)
        self._fields: deque[FieldOfView] = deque(maxlen=_KEPT)
        self._lock = threading.Lock()

    def add(self, reading: Camera | FieldOfView) -> None:
        with self._lock:
            for kept in (self._cameras, self._fields):
                is_same_kind = bool(kept) and type(kept[-1]) is type(reading)
                if is_same_kind and 0 < reading.stamp < kept[-1].stamp - TIME_JUMP_S:
                    kept.clear()
            if isinstance(reading, FieldOfView):
                self._fields.append(reading)
                self._has_zoomed |= _differ([self._fields[0], reading])
            elif not self._is_fixed:
                self._cameras.append(reading.rectified() if self._is_rectified else reading)

    def at(self, stamp: float | None, size: tuple[int, int]) -> Camera | Obstacle:
        """The calibration of a frame, or the reason why there is none."""
        moment = (stamp or math.inf) + _SAME_FRAME_S
        with self._lock:
            latest = self._cameras[-1] if self._cameras else None
            camera = next((c for c in reversed(self._cameras) if c.stamp <= moment), latest)
            index = sum(field.stamp <= moment for field in self._fields)
            is_stale = (
                bool(stamp and index) and moment - self._fields[index - 1].stamp > _REPORT_HOLDS_S
            )
            around = list(self._fields)[max(min(index - 1, len(self._fields) - 2), 0) : index + 1]
        if camera and camera.fault:
            return camera.fault
        if camera and not camera.describes(size):
            return Obstacle(Reason.OTHER_SIZE, sizes=(*camera.size, *size))
        if not around:
            return camera or Obstacle(Reason.NO_CALIBRATION)
        spread = math.tan(around[-1].horizontal / 2)
        if _differ(around) and not (is_stale and index == len(self._fields)):
            return Obstacle(Reason.ZOOMING)
        seen = _zoomed(camera, spread) if camera else Camera.pinhole(size, size[0] / 2 / spread)
        if not is_stale or seen is camera:
            return seen
        # A figure that never changed was no zoom's. A lens that did zoom may be anywhere by now.
        return Obstacle(Reason.ZOOM_UNKNOWN) if self._has_zoomed else camera or seen


def _differ(fields: list[FieldOfView]) -> bool:
    spreads = [math.tan(field.horizontal / 2) for field in fields]
    return max(spreads) > (1 + _ZOOMING) * min(spreads)


def lens_of_photo(
    tagged: Camera | None,
    calibrated: Lens | None,
    size: tuple[int, int],
    lack: Reason = Reason.NO_FOCAL_LENGTH,
) -> Camera | Obstacle:
    """A calibration replaces what the tags say, unless they show that it is for another lens."""
    if not calibrated:
        return tagged or Obstacle(lack)
    own = calibrated.at(None, size)
    if tagged and isinstance(own, Camera):
        ratio = own.resized(size).matrix[0, 0] / tagged.matrix[0, 0]
        return own if abs(ratio - 1) < _SAME_LENS else Obstacle(Reason.OTHER_LENS)
    return own


def _zoomed(camera: Camera, spread: float) -> Camera:
    width, height = camera.size
    left, right = camera.rays(np.array([[0.0, height / 2], [width, height / 2]]), camera.size)
    zoom = math.tan(math.acos(left @ right) / 2) / spread
    if abs(zoom - 1) < _UNZOOMED:
        return camera
    # A lens distorts less as it zooms in, and nobody knows by how much.
    focal_px = width / 2 / spread
    matrix = camera.matrix.copy()
    matrix[:2, :2] *= focal_px / matrix[0, 0]
    return replace(camera, matrix=matrix, distortion=np.zeros(5), fisheye=False)
