"""Follows features through a recorded flight, and from them finds the camera's delay and mount."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats
from defect_perception.calibration.mount_fit import Sightings, fit_mount
from defect_perception.errors import InputError
from defect_perception.frame import Frame, Pixels
from defect_perception.geometry import rotations
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.features import corners_of, followed
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.lens import FieldOfView, Lens
from defect_perception.geometry.poses import CameraPose, GpsTime, PoseHistory
from defect_perception.geometry.readings import Reading
from defect_perception.obstacles import Obstacle
from defect_perception.pictures import grey_copy
from defect_perception.settings import Settings

_IMAGE_PX, _FEATURES, _MISS_PX, _MOST_MISS_PX = 960, 150, 0.6, 2.0
_FOLLOW_EVERY_S, _LONGEST_GAP_S, _LONGEST_LIFE_S = 0.06, 0.5, 2.5
_LEAST_FRAMES, _MOST_FRAMES, _MOST_FOLLOWED = 30, 250, 3000
_MOST_DELAY_S = 1.0
_AVERAGED_S = np.linspace(-0.06, 0.06, 5)


class Measured(NamedTuple):
    value: float
    within: float  # 95 times in 100.


class MountCalibration:
    def __init__(self, settings: Settings, calibrated: Camera | None) -> None:
        self._settings, self._lens = settings, Lens(calibrated, settings.is_rectified)
        self._poses = PoseHistory(settings, kept=10**7)
        self._frames: list[tuple[float, Floats, Floats]] = []  # Stamp, feature numbers and rays.
        self._grey: Pixels | None = None
        self._live = np.zeros((0, 4))  # x, y, number, and when it was first seen.
        self._count, self._focal_px, self._obstacle = 0, 1.0, "it has no frames"

    def add_reading(self, reading: Reading) -> None:
        if isinstance(reading, Camera | FieldOfView):
            self._lens.add(reading)
        elif not isinstance(reading, GpsTime):
            self._poses.add(reading)

    def add_frame(self, frame: Frame) -> None:
        stamp, camera = frame.stamp or 0.0, self._lens.at(frame.stamp, frame.picture.size)
        gap = stamp - self._frames[-1][0] if self._frames else math.inf
        if isinstance(camera, Obstacle) or gap <= 0:
            self._obstacle = (
                str(camera) if isinstance(camera, Obstacle) else "its stamps do not advance"
            )
        if isinstance(camera, Obstacle) or gap < _FOLLOW_EVERY_S:
            return
        if len(self._frames) >= _MOST_FOLLOWED:
            raise InputError(f"the bag has over {_MOST_FOLLOWED} frames; record only the orbit")
        grey, live = grey_copy(frame.picture, _IMAGE_PX), self._live
        # A feature creeps over its object, so each is dropped after a while.
        live = live[(stamp - live[:, 3] < _LONGEST_LIFE_S) & (gap < _LONGEST_GAP_S)]
        if self._grey is not None and self._grey.shape == grey.shape:
            _, moved, is_kept = followed(self._grey, grey, live[:, :2])
            live = np.hstack([moved, live[is_kept, 2:]])
        free = np.full_like(grey, 255)
        for x, y in live[:, :2].astype(int).tolist():
            cv2.circle(free, (x, y), _IMAGE_PX // 40, 0, -1)
        new = corners_of(grey, max(1, _FEATURES - len(live)), free)
        # Of staggered ages, or all would end in one frame and cut the flight in two.
        born = stamp - np.linspace(0, _LONGEST_LIFE_S / 2, len(new))
        numbers, self._count = self._count + np.arange(len(new)), self._count + len(new)
        self._live, self._grey = np.vstack([live, np.column_stack([new, numbers, born])]), grey
        self._focal_px = camera.resized(grey.shape[::-1]).matrix[0, 0]
        if len(self._live):
            rays = camera.rays(self._live[:, :2], grey.shape[::-1])
            self._frames.append((stamp, self._live[:, 2], rays))
        self._obstacle = "it has too few frames with features"

    def solve(self) -> dict[str, Measured]:
        """The settings, by name."""
        frames = [frame for frame in self._frames if self._has_poses_around(frame[0])]
        if len(frames) < _LEAST_FRAMES:
            raise InputError(f"the bag cannot calibrate the camera: {self._obstacle}")
        frames = frames[:: math.ceil(len(frames) / _MOST_FRAMES)]
        stamps = np.array([stamp for stamp, _, _ in frames])
        first = self._pose(stamps[0])
        world, sigma_m = WorldFrame(first.place), (first.sigma_m or self._poses.usual_sigma_m)[0]

        def sensed(delay_s: float) -> tuple[Floats, Floats]:
            if abs(delay_s) > _MOST_DELAY_S:
                raise InputError(f"no delay within {_MOST_DELAY_S:g} s of time_offset_s fits")
            poses = [[self._pose(t + delay_s + s) for s in _AVERAGED_S] for t in stamps.tolist()]
            middles = [own[len(own) // 2] for own in poses]
            places = np.array([pose.in_world(world)[0] for pose in middles])
            axes = np.array([world.axes_at(pose.place) for pose in middles])
            turns = np.mean([[pose.rotation for pose in own] for own in poses], axis=1)
            return places, Rotation.from_matrix(axes @ turns).as_matrix()

        fit = fit_mount(
            stamps - stamps[0], sensed, _sightings(frames), sigma_m, _MISS_PX / self._focal_px
        )
        if fit.miss * self._focal_px > _MOST_MISS_PX:
            raise InputError(
                "no delay and mount fit these frames; check the calibration and the zoom"
            )
        settings, to_flu = self._settings, rotations.OPTICAL_TO_FLU
        given = settings.mount_roll_deg, settings.mount_pitch_deg, settings.mount_yaw_deg
        mount = rotations.from_roll_pitch_yaw(*given) @ to_flu @ fit.turn @ to_flu.T
        angles = Rotation.from_matrix(mount).as_euler("xyz", degrees=True)
        within = 1.96 * np.degrees(np.abs(to_flu) @ fit.turn_sigma)
        names = "mount_roll_deg", "mount_pitch_deg", "mount_yaw_deg"
        delay = Measured(settings.time_offset_s + fit.delay_s, 1.96 * fit.delay_sigma_s)
        return {
            "time_offset_s": delay,
            **dict(zip(names, map(Measured, angles, within), strict=True)),
        }

    def _has_poses_around(self, stamp: float) -> bool:
        reach = _MOST_DELAY_S + _AVERAGED_S[-1]
        poses = (self._poses.at(stamp + step) for step in np.linspace(-reach, reach, 9))
        obstacle = next((str(pose) for pose in poses if isinstance(pose, Obstacle)), "")
        self._obstacle = obstacle or self._obstacle
        return not obstacle

    def _pose(self, stamp: float) -> CameraPose:
        if isinstance(pose := self._poses.at(stamp), Obstacle):
            raise InputError(f"the bag cannot calibrate the camera: {pose}")
        return pose


def _sightings(frames: list[tuple[float, Floats, Floats]]) -> Sightings:
    numbers = np.concatenate([own for _, own, _ in frames]).astype(np.intp)
    indices = np.repeat(np.arange(len(frames)), [len(own) for _, own, _ in frames])
    order = np.lexsort((indices, numbers))
    order = order[np.bincount(numbers)[numbers[order]] >= 3]
    if len(order) < 10 * len(frames):
        raise InputError("the bag cannot calibrate the camera: too few features can be followed")
    return Sightings(
        numbers[order], indices[order], np.vstack([rays for *_, rays in frames])[order]
    )
