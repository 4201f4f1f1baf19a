"""Where the camera was, and where it looked, at any recent moment."""

import bisect
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from defect_perception.arrays import Floats
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.gps_jumps import GpsJumps
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.settings import Settings

TIME_JUMP_S = 1.0  # A stamp this far behind the last means a new clock, as when a bag loops.
_KEPT_SAMPLES = 4000
_MAX_GAP_S = 1.5
_OTHER_CLOCK_S = 5.0
_NEAR_ENOUGH_S = 0.05
# What interpolation may miss in a gap between samples.
_ACCELERATION = 1.0  # m/s²
_TURN_ACCELERATION = math.radians(20)  # per s²
_USUAL_DELAY_S = 0.15  # 1 sigma, until it is measured: cameras stamp up to some 300 ms late.


class Fix(NamedTuple):
    stamp: float
    place: Geodetic
    sigma_m: tuple[float, float] | None = None  # Horizontal and vertical, where reported.


class BodyAttitude(NamedTuple):
    stamp: float
    xyzw: Floats


class GimbalAttitude(NamedTuple):
    stamp: float
    xyzw: Floats

    @classmethod
    def unknown(cls, stamp: float) -> "GimbalAttitude":
        """Says that there is a gimbal, so that the camera is not taken for a fixed one."""
        return cls(stamp, np.zeros(4))


class GpsTime(NamedTuple):
    stamp: float
    utc: float


@dataclass(frozen=True, eq=False)
class CameraPose:
    place: Geodetic  # Of the GPS.
    rotation: Floats  # From the optical frame to ENU at `place`.
    offset: Floats  # From the GPS to the camera, in that ENU.
    sigma_m: tuple[float, float] | None = None
    position_sigma_m: float = 0.0  # These two grow with the gap between the samples.
    angle_sigma: float = 0.0
    gps_epoch: int = 0  # Counts the GPS's jumps.
    block: int = 0  # The group of photos that it was adjusted with, if any.
    is_mount_assumed: bool = False  # Taken as fixed, only because no gimbal has been heard of.
    # What one sigma of an unmeasured delay does to the pose: metres, and a rotation vector, in ENU.
    per_delay: Floats = field(default_factory=lambda: np.zeros((2, 3)))

    def in_world(self, world: WorldFrame) -> tuple[Floats, Floats]:
        """The camera's position, and the rotation from its optical frame."""
        axes = world.axes_at(self.place)
        return world.position_of(self.place) + axes @ self.offset, axes @ self.rotation


def is_on_earth(place: Geodetic) -> bool:
    """False for NaN, and for the 0°, 0° that receivers send before their first fix."""
    latitude, longitude, height = place
    in_range = abs(latitude) <= 90 and abs(longitude) <= 180 and abs(height) < 20_000
    return in_range and max(abs(latitude), abs(longitude)) > 1e-4


class _Series:
    """Samples in order of time. `align` makes the later of two fit for a linear blend."""

    def __init__(self, align: Callable[[Floats, Floats], Floats], kept: int) -> None:
        self._kept = kept
        self.stamps: list[float] = []
        self._values: list[Floats] = []
        self._align = align

    @property
    def latest(self) -> Floats | None:
        return self._values[-1] if self._values else None

    def add(self, stamp: float, value: Floats) -> None:
        if self.stamps and stamp < self.stamps[-1] - TIME_JUMP_S:
            del self.stamps[:], self._values[:]
        if len(self.stamps) >= 2 * self._kept:
            del self.stamps[: self._kept], self._values[: self._kept]
        index = bisect.bisect(self.stamps, stamp)
        self.stamps.insert(index, stamp)
        self._values.insert(index, value)

    def at(self, stamp: float) -> tuple[Floats, float] | None:
        """The value, and the error in it for each unit of acceleration."""
        index = bisect.bisect(self.stamps, stamp)
        before = stamp - self.stamps[index - 1] if index else math.inf
        after = self.stamps[index] - stamp if index < len(self.stamps) else math.inf
        if before + after <= _MAX_GAP_S:
            first = self._values[index - 1]
            second = self._align(first, self._values[index])
            return first + (second - first) * (before / (before + after)), before * after / 2
        if min(before, after) <= _NEAR_ENOUGH_S:
            return self._values[index - 1 if before < after else index], min(before, after)
        return None


def _same_side_of_date_line(first: Floats, second: Floats) -> Floats:
    aligned = second.copy()
    aligned[1] -= 360 * round((second[1] - first[1]) / 360)
    return aligned


def _same_hemisphere(first: Floats, second: Floats) -> Floats:
    return second if first @ second >= 0 else -second


def _why_none(topic: str, stamps: list[float], stamp: float) -> Obstacle:
    if not stamps:
        return Obstacle(Reason.NO_POSE_YET, topic)
    if not stamps[0] - _OTHER_CLOCK_S < stamp < stamps[-1] + _OTHER_CLOCK_S:
        return Obstacle(Reason.POSES_ELSEWHEN, topic)
    return Obstacle(Reason.GAP_IN_POSES, topic)


class PoseHistory:
    """Safe to fill from one thread while another reads."""

    def __init__(self, settings: Settings, kept: int = _KEPT_SAMPLES) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._fixes = _Series(_same_side_of_date_line, kept)
        self._jumps = GpsJumps()
        self._world: WorldFrame | None = None
        self._body = _Series(_same_hemisphere, kept)
        self._gimbal = _Series(_same_hemisphere, kept)
        self._has_gimbal = settings.camera_mount == "gimbal"
        self.usual_sigma_m = settings.gps_error_m, 2 * settings.gps_error_m
        self._lever_arm = np.array(settings.lever_arm_m)
        mount = (settings.mount_roll_deg, settings.mount_pitch_deg, settings.mount_yaw_deg)
        self._optical_to_mount = rotations.from_roll_pitch_yaw(*mount) @ rotations.OPTICAL_TO_FLU

    def add(self, sample: Fix | BodyAttitude | GimbalAttitude) -> None:
        """Ignores a sample that cannot be true, or has no time."""
        is_gimbal = isinstance(sample, GimbalAttitude)
        with self._lock:
            self._has_gimbal |= is_gimbal and self._settings.camera_mount == "auto"
            if not sample.stamp > 0:
                return
            if isinstance(sample, Fix):
                if is_on_earth(sample.place):
                    sigma_m = sample.sigma_m or (math.nan, math.nan)
                    self._fixes.add(sample.stamp, np.array([*sample.place, *sigma_m]))
                    world = self._world = self._world or WorldFrame(sample.place)
                    sigma = sample.sigma_m[0] if sample.sigma_m else self._settings.gps_error_m
                    self._jumps.add(sample.stamp, world.position_of(sample.place), sigma)
                return
            if abs(sample.xyzw @ sample.xyzw - 1) < 0.1:
                (self._gimbal if is_gimbal else self._body).add(sample.stamp, sample.xyzw)

    @property
    def is_in_use(self) -> bool:
        return bool(self._fixes.stamps)

    @property
    def fix_stamp(self) -> float | None:
        with self._lock:
            return self._fixes.stamps[-1] if self._fixes.stamps else None

    def latest(self) -> tuple[Geodetic | None, Floats]:
        """The aircraft's last known place, and its FLU in ENU."""
        with self._lock:
            fix, xyzw = self._fixes.latest, self._body.latest
        turn = np.eye(3) if xyzw is None else rotations.from_quaternion(xyzw)
        return None if fix is None else Geodetic(*fix[:3].tolist()), turn

    def has_passed(self, frame_stamp: float) -> bool:
        """Whether waiting for more samples would change nothing for this frame."""
        stamp = frame_stamp + self._settings.time_offset_s
        with self._lock:
            needed = self._needed().values()
            return all(series.stamps and series.stamps[-1] >= stamp for series in needed)

    def at(self, frame_stamp: float) -> CameraPose | Obstacle:
        """The pose at a frame's exposure, or the reason why there is none."""
        stamp = frame_stamp + self._settings.time_offset_s
        samples = {}
        with self._lock:
            for topic, series in self._needed().items():
                if (sample := series.at(stamp)) is None:
                    return _why_none(topic, series.stamps, stamp)
                samples[topic] = sample
            jump = self._jumps.last_by(stamp)
        if jump and jump.is_settling(stamp):
            return Obstacle(Reason.GPS_JUMPED)
        fix, fix_sigma = samples.pop("fix")
        turns = {topic: rotations.from_quaternion(xyzw) for topic, (xyzw, _) in samples.items()}
        body = turns.get("imu", np.eye(3))
        mount = turns.get("gimbal", body)
        if "gimbal" in turns and self._settings.gimbal_frame == "heading":
            mount = rotations.yaw_only(body) @ mount
        latitude, longitude, height, sigma, sigma_up = fix.tolist()
        if jump and (extra_sigma_m := jump.extra_sigma_m(stamp)):
            stated = self.usual_sigma_m if math.isnan(sigma) else fix[3:]
            sigma, sigma_up = np.hypot(stated, extra_sigma_m).tolist()
        return CameraPose(
            place=Geodetic(latitude, longitude, height),
            rotation=mount @ self._optical_to_mount,
            offset=body @ self._lever_arm,
            sigma_m=None if math.isnan(sigma) else (sigma, sigma_up),
            position_sigma_m=_ACCELERATION * fix_sigma,
            angle_sigma=_TURN_ACCELERATION * max(doubt for _, doubt in samples.values()),
            gps_epoch=jump.gps_epoch if jump else 0,
            is_mount_assumed=self._settings.camera_mount == "auto" and "gimbal" not in turns,
        )

    def for_frame(self, frame_stamp: float) -> CameraPose | Obstacle:
        """`at`, with the doubt of a delay that nobody has measured."""
        pose = self.at(frame_stamp)
        if isinstance(pose, Obstacle) or self._settings.time_offset_s:
            return pose
        earlier = self.at(frame_stamp - 2 * _USUAL_DELAY_S)
        if isinstance(earlier, Obstacle) or earlier.gps_epoch != pose.gps_epoch:
            return pose
        shift = WorldFrame(pose.place).position_of(earlier.place) + earlier.offset - pose.offset
        turn = cv2.Rodrigues(earlier.rotation @ pose.rotation.T)[0].ravel()
        return replace(pose, per_delay=np.array([shift, turn]) / 2)

    def _needed(self) -> dict[str, _Series]:
        needed = {"fix": self._fixes}
        if self._has_gimbal:
            needed["gimbal"] = self._gimbal
        if (
            not self._has_gimbal
            or self._settings.gimbal_frame == "heading"
            or self._lever_arm.any()
        ):
            needed["imu"] = self._body
        return needed
