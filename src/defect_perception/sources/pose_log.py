"""Gives photos their poses from a log of the flight, by time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import median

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
from defect_perception.inspection.pipeline import Photo
from defect_perception.settings import Settings
from defect_perception.sources.photo_tags import TURNED
from defect_perception.sources.source import Event, Skipped

_CLOCK_DOUBT_S = 0.2  # No camera's clock is known better.


class PoseLog:
    def __init__(self, readings: Iterable[object], settings: Settings, datum: str) -> None:
        """The log is dated by GPS time, if it has any."""
        self.damage: list[Skipped] = []
        samples, offsets = [], []
        for each in readings:
            if isinstance(each, Fix | BodyAttitude | GimbalAttitude):
                samples.append(each)
            elif isinstance(each, GpsTime) and each.utc > 1e9:
                offsets.append(each.utc - each.stamp)
            elif isinstance(each, Skipped):
                self.damage.append(each)
        self._datum, self._to_utc = datum, median(offsets or [0.0])
        # That offset is the stream's delay, which has nothing to do with the camera's clock.
        self._poses = PoseHistory(settings.model_copy(update={"time_offset_s": 0}), len(samples))
        for sample in sorted(samples, key=lambda each: each.stamp):
            self._poses.add(sample)
        stamps = [each.stamp + self._to_utc for each in samples if isinstance(each, Fix)]
        if not self._poses.is_in_use:
            raise InputError("the log of poses has no valid position")
        self._span = min(stamps), max(stamps)

    def check_covers(self, stamps: Iterable[float | None], offset_s: float) -> None:
        """Raises unless some photo was taken during the log."""
        (start, end), known = self._span, []
        for stamp in filter(None, stamps):
            if start - 1 <= stamp + offset_s <= end:
                return
            known.append(stamp)
        if not known:
            raise InputError("no photo has a time in its tags, so none can be matched with the log")
        raise InputError(
            f"the log runs from {iso_time(start)} to {iso_time(end)}, and the camera's clock from "
            f"{iso_time(min(known))[:19]} to {iso_time(max(known))[:19]}. To put the photos within "
            "the log, --clock-offset-s must be from "
            f"{start - min(known):.0f} to {end - max(known):.0f}"
        )

    def posed(self, events: Iterable[Event], offset_s: float) -> Iterator[Event]:
        """The tags' own poses are never mixed in, as their heights count from elsewhere."""
        yield from self.damage
        for photo in events:
            if not isinstance(photo, Photo):
                yield photo
            elif photo.stamp is None:
                yield replace(photo, pose="the photo has no time", datum=self._datum)
            else:
                utc = photo.stamp + offset_s
                pose = TURNED if photo.is_turned else self._at(utc, photo.stamp_step_s)
                is_dated = not isinstance(pose, str)
                yield replace(photo, stamp=utc, stamp_is_utc=is_dated, pose=pose, datum=self._datum)

    def _at(self, utc: float, step_s: float) -> CameraPose | str:
        """In the middle of the time that the tag may mean, with the doubt that the rest leaves."""
        start, reach_s = utc - self._to_utc, max(step_s / 2, _CLOCK_DOUBT_S)
        middle = start + step_s / 2
        if isinstance(pose := self._poses.at(middle), str):
            middle = start  # A log with one row for each photo.
            if isinstance(pose := self._poses.at(middle), str):
                return pose.replace("frame's stamp", "photo's time")
        world, metres, angle = WorldFrame(pose.place), 0.0, 0.0
        for other in (self._poses.at(middle - reach_s), self._poses.at(middle + reach_s)):
            if isinstance(other, CameraPose):
                metres = max(metres, math.hypot(*world.position_of(other.place)))
                angle = max(angle, float(np.linalg.norm(other.rotation - pose.rotation)) / 2**0.5)
        # The photos may all be off the same way, which no number of them averages out.
        sigma, sigma_up = pose.sigma_m or self._poses.usual_sigma_m
        return replace(
            pose,
            sigma_m=(math.hypot(sigma, metres / 2), sigma_up),
            position_doubt_m=math.hypot(pose.position_doubt_m, metres / 2),
            angle_doubt=math.hypot(pose.angle_doubt, angle / 2),
        )
