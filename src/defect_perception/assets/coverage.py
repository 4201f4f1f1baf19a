"""How well each tower has been seen. One that was missed must never look sound."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats, lengths
from defect_perception.assets.image_quality import ImageQuality
from defect_perception.assets.towers import SIGHT_M, Towers, is_steep, passes
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import CameraPose
from defect_perception.settings import Settings

WELL = "well"
_TOO_FAR, _NO_HARDWARE, _BRIEFLY = "too far", "no hardware recognised", "too briefly"
_BADLY_EXPOSED, _BLURRED, _UNREAD = "badly exposed", "blurred", "no string read whole"
# A tower keeps the best that any frame gave it.
_RANKS = (_TOO_FAR, _NO_HARDWARE, _BADLY_EXPOSED, _BLURRED, _UNREAD, _BRIEFLY, WELL)
_DISC_M, _NEAREST_M = 0.255, 4.0
_MOST_BLUR = 0.075  # Of a disc's width.
_LONG_ENOUGH_S = 1.0  # A defect must stay this long to be alerted.
_HEIGHTS_M = np.arange(-80.0, 40.0)  # From the camera: a list does not say how tall a tower is.
_STRING_IN_DISCS = 7.0
_PASSED_M, _LEFT_M = 45.0, 30.0  # The latter counts from where it was nearest.


class CoveredFrame(NamedTuple):
    size: tuple[int, int]
    time: float
    is_still: bool
    qualities: Sequence[ImageQuality]


class Coverage:
    def __init__(self, towers: Towers, settings: Settings) -> None:
        self.towers = towers
        self.seen: dict[str, str] = {}  # WELL, or why not. Replaced whole, as threads read it.
        self._settings = settings
        self._good_times: dict[str, list[float]] = defaultdict(list)
        self._nearest: dict[str, float] = {}
        self._has_left: dict[str, bool] = {}

    def observe(self, seen: CoveredFrame, camera: Camera, pose: CameraPose) -> None:
        names, offsets = self.towers.near(pose.place, SIGHT_M)
        qualities = seen.qualities
        if not (names and qualities):
            return
        focal_px = camera.resized(seen.size).matrix[0, 0]
        ranges = lengths(offsets).clip(min=_NEAREST_M)
        for name, offset, range_m in zip(names, offsets, ranges, strict=True):
            if _is_in_view(offset, camera, pose):
                fault = self._fault(qualities[0], _DISC_M * focal_px / range_m)
                # Hardware counts for the tower that it is on, which is settled below.
                self._note(name, fault or _NO_HARDWARE)
        for quality in qualities:
            corners = np.reshape(quality.box, (2, 2))
            ray = pose.rotation @ camera.rays(corners.mean(axis=0)[None], seen.size)[0]
            hits = passes(ray, offsets)
            if quality.is_hardware and any(hits):
                row = hits.index(True)
                range_m = ranges[row] / max(math.hypot(*ray[:2]), 0.3)
                disc_px = min(_DISC_M * focal_px / range_m, np.ptp(corners, axis=0).min())
                if is_steep(ray):  # Then the distance on the ground says little.
                    disc_px = min(disc_px, math.dist(*corners) / _STRING_IN_DISCS)
                self._note(
                    names[row], self._fault(quality, disc_px) or self._good(names[row], seen)
                )

    def fly_by(self, place: Geodetic) -> None:
        names, offsets = self.towers.near(place, SIGHT_M)
        now = dict(zip(names, lengths(offsets).tolist(), strict=True))
        self._nearest |= {name: min(m, self._nearest.get(name, m)) for name, m in now.items()}
        self._has_left = {n: now.get(n, math.inf) > m + _LEFT_M for n, m in self._nearest.items()}

    def passed_but_seen_poorly(self) -> dict[str, bool]:
        """With whether the aircraft has left each."""
        return {
            name: has_left
            for name, has_left in self._has_left.items()
            if self.seen.get(name, WELL if self._nearest[name] > _PASSED_M else "") != WELL
        }

    def restore(self, seen: dict[str, str]) -> None:
        self.seen = self.seen | {
            name: better(how, self.seen.get(name)) for name, how in seen.items()
        }

    def _fault(self, quality: ImageQuality, disc_px: float) -> str:
        if disc_px * quality.scale < self._settings.least_disc_px:
            return _TOO_FAR
        if not quality.is_well_exposed:
            return _BADLY_EXPOSED
        if quality.blur_px > _MOST_BLUR * disc_px:
            return _BLURRED
        return _UNREAD if quality.is_unread else ""

    def _good(self, name: str, seen: CoveredFrame) -> str:
        if seen.is_still or self.seen.get(name) == WELL:
            return WELL
        times = self._good_times[name]
        if times and seen.time - times[-1] > _LONG_ENOUGH_S * 1.3:
            times.clear()
        times += [seen.time] * (seen.time not in times)
        is_enough = len(times) >= self._settings.confirm_frames
        return WELL if is_enough and times[-1] - times[0] >= _LONG_ENOUGH_S else _BRIEFLY

    def _note(self, name: str, how: str) -> None:
        if (best := better(how, self.seen.get(name))) != self.seen.get(name):
            self.seen = self.seen | {name: best}


def better(how: str, other: str | None) -> str:
    return max(how, other or how, key=_RANKS.index)


def _is_in_view(offset: Floats, camera: Camera, pose: CameraPose) -> bool:
    axis = np.column_stack([np.tile(offset, (len(_HEIGHTS_M), 1)), _HEIGHTS_M]) @ pose.rotation
    reach = np.outer(axis[:, 2], np.divide(camera.size, 2 * camera.matrix.diagonal()[:2]))
    return bool((np.abs(axis[:, :2]) < reach).all(axis=1).any())
