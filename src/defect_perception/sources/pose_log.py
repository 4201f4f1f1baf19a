"""Gives photos their poses from a log of the flight, by time."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from defect_perception.errors import InputError
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.poses import (
    BodyAttitude,
    CameraPose,
    Fix,
    GimbalAttitude,
    GpsTime,
    PoseHistory,
)
from defect_perception.inspection.alert import iso_time
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pipeline.pipeline import Photo
from defect_perception.settings import Settings
from defect_perception.sources.source import Event, Skipped

_CLOCK_SIGMA_S = 0.2  # No camera's clock is known better.


class PoseLog:
    def __init__(self, readings: Iterable[object], settings: Settings, datum: str) -> None:
        self.damage: list[Skipped] = []
        samples = sorted(self._in_utc(readings), key=lambda each: each.stamp)
        # That offset is the stream's delay, which has nothing to do with the camera's clock.
        self._poses = PoseHistory(settings.model_copy(update={"time_offset_s": 0}), len(samples))
        for sample in samples:
            self._poses.add(sample)
        if not self._poses.is_in_use:
            raise InputError("the log of poses has no valid position")
        self._datum, self._stamps = datum, [each.stamp for each in samples if isinstance(each, Fix)]
        self.has_gimbal = any(isinstance(each, GimbalAttitude) for each in samples)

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
                self.damage.append(each)
            elif isinstance(each, GpsTime) and each.utc > 1e9:
                before, offset = offset, each.utc - each.stamp
                if before is None or abs(offset - before) < _CLOCK_SIGMA_S:
                    offset = before or offset
                    yield from (x._replace(stamp=x.stamp + offset) for x in waiting)
                waiting = []
        yield from (x._replace(stamp=x.stamp + (offset or 0.0)) for x in waiting)

    def check_covers(self, stamps: Iterable[float | None], offset_s: float) -> None:
        """Raises unless some photo was taken during the log."""
        start, end, known = self._stamps[0], self._stamps[-1], []
        for stamp in filter(None, stamps):
            if start - 1 <= stamp + offset_s <= end:
                return
            known.append(stamp)
        if not known:
            raise InputError("no photo has a time in its tags, so none can be matched with the log")
        least, most = start - min(known), end - max(known)
        if least > most:  # The photos outlast the log.
            least, most = start - max(known), end - min(known)
        raise InputError(
            f"the log runs from {iso_time(start)} to {iso_time(end)}, and the camera's clock from "
            f"{iso_time(min(known))[:19]} to {iso_time(max(known))[:19]}. To put photos within "
            "the log, --clock-offset-s must be from "
            f"{least:.0f} to {most:.0f}"
        )

    def posed(self, events: Iterable[Event], offset_s: float) -> Iterator[Event]:
        """The tags' own poses are never mixed in, as their heights count from elsewhere."""
        yield from self.damage
        for photo in events:
            if not isinstance(photo, Photo):
                yield photo
            elif photo.stamp is None:
                yield replace(photo, pose=Obstacle(Reason.NO_TIME), datum=self._datum)
            else:
                utc = photo.stamp + offset_s
                pose = (
                    Obstacle(Reason.TURNED)
                    if photo.is_turned
                    else self._at(utc, photo.stamp_step_s)
                )
                is_dated = not isinstance(pose, Obstacle)
                yield replace(photo, stamp=utc, stamp_is_utc=is_dated, pose=pose, datum=self._datum)

    def _at(self, utc: float, step_s: float) -> CameraPose | Obstacle:
        """In the middle of the time that the tag may mean, with the doubt that the rest leaves."""
        first, last = (bisect_left(self._stamps, utc + at - 1e-3) for at in (0, step_s))
        # A log may have one row for each photo.
        middle = self._stamps[first] if last == first + 1 else utc + step_s / 2
        if isinstance(pose := self._poses.at(middle), Obstacle):
            return replace(pose, moment="photo's time")
        ends = min(utc, middle - _CLOCK_SIGMA_S), max(utc + step_s, middle + _CLOCK_SIGMA_S)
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
