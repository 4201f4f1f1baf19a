"""Joins each frame's defects with the camera's pose, and passes them on in order."""

import math
import time
from collections import Counter, deque

import numpy as np

from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import (
    TIME_JUMP_S,
    BodyAttitude,
    CameraPose,
    Fix,
    GimbalAttitude,
    PoseHistory,
    is_on_earth,
)
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.alerting import Alerting
from defect_perception.inspection.observation import Observation
from defect_perception.settings import Settings

STILL_GAP_S = 1.2  # A frame this far from both its neighbours is treated as a photo.
_POSE_PATIENCE_S = 1.1  # How long a frame waits for the poses that follow it.
_NOMINAL_FRAME_S = 0.1  # Offline, the step between frames whose stamps do not advance.
_MOST_WAITING_PICTURES = 8
_PATH_STEP_M = 2.0
_EARLIEST_UTC = 1e9  # Stamps before 2001 count from a boot or a simulation's start.


class Geotagger:
    def __init__(self, settings: Settings, live: bool = False) -> None:
        self.poses = PoseHistory(settings)
        self.camera: Camera | None = None
        self.alerting = Alerting(settings)
        self.obstacle = ""  # Why the last frame could give no positions, if so.
        self.obstacles: Counter[str] = Counter()
        self.frames = 0
        self.path: list[Geodetic] = []  # Only ever appended to, so other threads may read it.
        self._gps_error_m = settings.gps_error_m
        self._waiting: deque[tuple[Observation, Camera | None]] = deque()
        self._path_end = np.full(3, np.inf)
        self._time = 0.0
        self._is_live, self._arrived_at = live, time.monotonic()
        self._last_stamp: float | None = None

    def add_pose(self, sample: Fix | BodyAttitude | GimbalAttitude) -> None:
        """May be called from another thread."""
        if isinstance(sample, Fix) and is_on_earth(sample.place):
            self._visit(sample.place)
        self.poses.add(sample)

    def add_frame(
        self, frame: Frame, defects: Detections, crew: Detections | None = None
    ) -> list[Alert]:
        """A frame of a stream, whose pose is interpolated once the later samples are in."""
        step = self._step_to(frame.stamp)
        now = time.monotonic()
        since_last = now - self._arrived_at if self._is_live else _NOMINAL_FRAME_S
        self._arrived_at, alerts = now, []
        if step < -TIME_JUMP_S:
            alerts = self.conclude(end_tracks=True)
            self.alerting.heading.forget()
        alone = abs(step) > STILL_GAP_S
        if self._waiting and not alone:
            self._waiting[-1][0].is_still = False
        seen = self._observation(frame, defects, step if step > 0 else since_last)
        seen.is_still, seen.crew = alone, crew
        self._waiting.append((seen, self.camera))
        while self._waiting and self._is_due(self._waiting[0][0]):
            alerts += self._release()
        return alerts

    def add_photo(
        self,
        frame: Frame,
        defects: Detections,
        camera: Camera | None,
        pose: CameraPose | str,
        crew: Detections | None = None,
    ) -> list[Alert]:
        """A photo that brings its own pose, with its height above the take-off point."""
        self.alerting.datum = "takeoff"
        step = abs(self._step_to(frame.stamp))
        seen = self._observation(frame, defects, max(step, _NOMINAL_FRAME_S))
        seen.is_still, seen.crew = True, crew
        if isinstance(pose, CameraPose):
            self._visit(pose.place)
        return self._observe(seen, camera, pose)

    def conclude(self, end_tracks: bool) -> list[Alert]:
        """Stops waiting, for when the frames pause or end."""
        alerts = []
        while self._waiting:
            alerts += self._release()
        return alerts + self.alerting.conclude(end_tracks)

    def _visit(self, place: Geodetic) -> None:
        world = self.alerting.world = self.alerting.world or WorldFrame(place)
        position = world.position_of(place)
        if math.dist(position, self._path_end) >= _PATH_STEP_M:
            self.path.append(place)
            self._path_end = position

    def _step_to(self, stamp: float | None) -> float:
        last, self._last_stamp = self._last_stamp, stamp
        return 2 * STILL_GAP_S if stamp is None or last is None else stamp - last

    def _observation(self, frame: Frame, defects: Detections, step: float) -> Observation:
        self._time += step
        self.frames += 1
        utc = frame.stamp if frame.stamp_is_utc and (frame.stamp or 0) > _EARLIEST_UTC else None
        size, source = frame.picture.size, frame.source
        seen = Observation(defects, size, source, frame.stamp, utc, self.frames, self._time)
        held = sum(waiting.picture is not None for waiting, _ in self._waiting)
        if len(defects) and held < _MOST_WAITING_PICTURES:
            seen.picture = frame.picture
        return seen

    def _is_due(self, seen: Observation) -> bool:
        waited = self._time - seen.time
        if seen.is_still and not waited:
            return False  # Only the next frame can tell whether this one stands alone.
        if waited > _POSE_PATIENCE_S or not (seen.stamp and self.poses.is_in_use):
            return True
        return self.poses.has_passed(seen.stamp)

    def _release(self) -> list[Alert]:
        seen, camera = self._waiting.popleft()
        pose = self.poses.at(seen.stamp) if seen.stamp else "the frame has no stamp"
        return self._observe(seen, camera or self.camera, pose)

    def _observe(
        self, seen: Observation, camera: Camera | None, pose: CameraPose | str
    ) -> list[Alert]:
        if isinstance(pose, str):
            self.obstacle = pose
        elif camera is None:
            self.obstacle = "no valid calibration"
        elif not camera.describes(seen.size):
            self.obstacle = "the calibration is for {}x{}, the frame is {}x{}".format(
                *camera.size, *seen.size
            )
        else:
            self.obstacle = ""
            if len(seen.defects) and self.alerting.world:
                seen.cast_rays(camera, pose, self.alerting.world, self._gps_error_m)
        if self.obstacle:
            self.obstacles[self.obstacle] += 1
        return self.alerting.observe(seen)
