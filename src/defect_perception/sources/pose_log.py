"""Gives photos and videos their poses from a log of the flight, by time."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from defect_perception.errors import InputError
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import (
    BodyAttitude,
    CameraPose,
    Fix,
    GimbalAttitude,
    GpsTime,
    PoseHistory,
    is_on_earth,
)
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pipeline.pipeline import Photo, PosedFrame
from defect_perception.settings import Settings
from defect_perception.sources.log_timing import PHOTOS
from defect_perception.sources.photo_tags import OF_THE_PICTURE
from defect_perception.sources.source import Event, Moment, Skipped

_CLOCK_SIGMA_S = 0.2  # No camera's clock is known better.
_SAME_RECEIVER_M = 0.1  # A photo's position that lies this near the log's path was copied from it.
_EARLIEST_UTC = 1e9


class PoseLog:
    def __init__(
        self, readings: Iterable[object], settings: Settings, datum: str, is_utc: bool = True
    ) -> None:
        self.damage: list[Skipped] = []
        timed = (each for each in self._in_utc(readings) if 0 <= each.stamp < 10 * _EARLIEST_UTC)
        samples = sorted(timed, key=lambda each: each.stamp)
        self.fixes = [x for x in samples if isinstance(x, Fix) and x.stamp and is_on_earth(x.place)]
        if not self.fixes:
            raise InputError("the log of poses has no valid position")
        self.has_gimbal = any(isinstance(each, GimbalAttitude) for each in samples)
        self.has_angles = not all(isinstance(each, Fix) for each in samples)
        # That offset is the stream's delay, which has nothing to do with the camera's clock.
        own = settings.model_copy(update={"time_offset_s": 0})
        if not self.has_angles:  # The pictures' own will replace these.
            own = Settings(gps_error_m=settings.gps_error_m)
            level = np.array([0.0, 0, 0, 1])
            samples = [x for fix in self.fixes for x in (fix, BodyAttitude(fix.stamp, level))]
        self._poses = PoseHistory(own, len(samples))
        for sample in samples:
            self._poses.add(sample)
        self._datum, self._stamps = datum, [fix.stamp for fix in self.fixes]
        self._is_utc = is_utc and self._stamps[0] > _EARLIEST_UTC

    def _in_utc(self, readings: Iterable[object]) -> Iterator[Fix | BodyAttitude | GimbalAttitude]:
        """By GPS time, if the log has any. Its own clock may step, and the samples around a step
        are left out.
        """
        waiting: list[Fix | BodyAttitude | GimbalAttitude] = []
        offset = None
        for each in readings:
            if isinstance(each, Fix | BodyAttitude | GimbalAttitude):
                waiting.append(each)
            elif isinstance(each, Skipped):
                self.damage.append(each._replace(is_a_photo=False))
            elif isinstance(each, GpsTime) and each.utc > _EARLIEST_UTC:
                before, offset = offset, each.utc - each.stamp
                if before is None or abs(offset - before) < _CLOCK_SIGMA_S:
                    offset = before or offset
                    yield from (x._replace(stamp=x.stamp + offset) for x in waiting)
                waiting = []
        yield from (x._replace(stamp=x.stamp + (offset or 0.0)) for x in waiting)

    def posed(
        self,
        events: Iterable[Event],
        offsets_s: Mapping[str, float],
        moments: Mapping[str, Sequence[Moment]],
    ) -> Iterator[Event]:
        """The pictures' own heights are never mixed in, as they count from elsewhere."""
        yield from self.damage
        for frame in events:
            if not isinstance(frame, PosedFrame):
                yield frame
                continue
            is_photo = isinstance(frame, Photo)
            part = PHOTOS if is_photo else frame.source.rpartition("#")[0]
            frame = replace(frame, datum=self._datum, takeoff_height=None, height_m=None)
            if frame.stamp is None or not moments.get(part):
                yield replace(
                    frame, pose=Obstacle(Reason.NO_TIME if is_photo else Reason.NO_START_TIME)
                )
            elif part not in offsets_s:
                yield replace(frame, pose=Obstacle(Reason.NOT_IN_THE_LOG))
            else:
                yield self._posed(frame, frame.stamp + offsets_s[part])

    def _posed(self, frame: PosedFrame, utc: float) -> PosedFrame:
        step_s, own = frame.stamp_step_s, frame.pose
        if isinstance(frame, Photo):
            pose = self._at(self._likeliest(utc, step_s, frame.place), utc, utc + step_s)
        else:  # Its start may have been rounded either way.
            pose = self._at(utc, utc - step_s / 2, utc + step_s / 2)
        if isinstance(pose, Obstacle):
            moment = "photo's time" if isinstance(frame, Photo) else "frame's time"
            return replace(frame, stamp=utc, stamp_is_utc=False, pose=replace(pose, moment=moment))
        frame = replace(
            frame,
            stamp=utc,
            stamp_is_utc=self._is_utc,
            place=pose.place,
            height_m=pose.place.height,
            takeoff_height=0.0 if self._datum == "takeoff" else None,
        )
        if isinstance(own, Obstacle) and own.reason in OF_THE_PICTURE:
            return frame
        if self.has_angles:
            return replace(frame, pose=pose)
        if isinstance(own, CameraPose):
            return replace(frame, pose=replace(pose, rotation=own.rotation))
        return replace(frame, pose=Obstacle(Reason.NO_ANGLES_IN_LOG))

    def _likeliest(self, utc: float, step_s: float, place: Geodetic | None) -> float:
        """The moment of a photo, whose tag may mean any time during its step."""
        middle = utc + step_s / 2
        if isinstance(self._poses.at(middle), Obstacle):  # A log may have one row for each photo.
            index = bisect_left(self._stamps, middle)
            nearest = min(
                self._stamps[max(index - 1, 0) : index + 1], key=lambda x: abs(x - middle)
            )
            return nearest if abs(nearest - middle) <= step_s / 2 + _CLOCK_SIGMA_S else middle
        if place and step_s > _CLOCK_SIGMA_S:
            world, misses = WorldFrame(place), {}
            for time in np.linspace(utc, utc + step_s, 21).tolist():
                if isinstance(pose := self._poses.at(time), CameraPose):
                    misses[time] = math.hypot(*world.position_of(pose.place)[:2])
            if misses and min(misses.values()) < _SAME_RECEIVER_M < max(misses.values()) / 3:
                return min(misses, key=misses.__getitem__)
        first, last = (bisect_left(self._stamps, utc + at - 1e-3) for at in (0, step_s))
        return self._stamps[first] if last == first + 1 else middle

    def _at(self, time: float, earliest: float, latest: float) -> CameraPose | Obstacle:
        """With the doubt that the other possible times leave."""
        if isinstance(pose := self._poses.at(time), Obstacle):
            return pose
        ends = min(earliest, time - _CLOCK_SIGMA_S), max(latest, time + _CLOCK_SIGMA_S)
        world, metres, angle = WorldFrame(pose.place), 0.0, 0.0
        for other in map(self._poses.at, ends):
            if isinstance(other, CameraPose):
                metres = max(metres, math.hypot(*world.position_of(other.place)))
                angle = max(angle, float(np.linalg.norm(other.rotation - pose.rotation)) / 2**0.5)
        # The photos may all be off the same way, which no number of them averages out.
        sigma, sigma_up = pose.sigma_m or self._poses.usual_sigma_m
        return replace(
            pose,
            sigma_m=(math.hypot(sigma, metres / 2), sigma_up),
            position_sigma_m=math.hypot(pose.position_sigma_m, metres / 2),
            angle_sigma=math.hypot(pose.angle_sigma, angle / 2),
        )
