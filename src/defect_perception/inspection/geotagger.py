"""Joins each frame's defects with the camera's pose, and passes them on in order."""

import itertools
from collections import Counter, deque

from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.poses import TIME_JUMP_S, CameraPose, PoseHistory
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.alerting import Alerting
from defect_perception.inspection.observation import Observation
from defect_perception.settings import Settings

STILL_GAP_S = 1.2  # A frame this far from both its neighbours is treated as a photo.
_POSE_PATIENCE_S = 1.1  # How long a frame waits for the poses that follow it.
_NOMINAL_FRAME_S = 0.1  # The step between frames whose stamps do not advance.


class Geotagger:
    def __init__(self, settings: Settings) -> None:
        self.poses = PoseHistory(settings)
        self.camera: Camera | None = None
        self.alerting = Alerting(settings)
        self.obstacle = ""  # Why the last frame could give no positions, if so.
        self.obstacles: Counter[str] = Counter()
        self._gps_error_m = settings.gps_error_m
        self._waiting: deque[tuple[Observation, Camera | None]] = deque()
        self._indices = itertools.count()
        self._time = 0.0
        self._last_stamp: float | None = None

    def add_frame(self, frame: Frame, defects: Detections) -> list[Alert]:
        """A frame of a stream, whose pose is interpolated once the later samples are in."""
        step = self._step_to(frame.stamp)
        alerts = self.conclude(end_tracks=True) if step < -TIME_JUMP_S else []
        alone = abs(step) > STILL_GAP_S
        if self._waiting and not alone:
            self._waiting[-1][0].is_still = False
        seen = self._observation(frame, defects, step if step > 0 else _NOMINAL_FRAME_S)
        seen.is_still = alone
        self._waiting.append((seen, self.camera))
        while self._waiting and self._is_due(self._waiting[0][0]):
            alerts += self._release()
        return alerts

    def add_photo(
        self, frame: Frame, defects: Detections, camera: Camera | None, pose: CameraPose | str
    ) -> list[Alert]:
        """A photo that brings its own pose, with its height above the take-off point."""
        self.alerting.datum = "takeoff"
        step = abs(self._step_to(frame.stamp))
        seen = self._observation(frame, defects, max(step, _NOMINAL_FRAME_S))
        seen.is_still = True
        return self._observe(seen, camera, pose)

    def conclude(self, end_tracks: bool) -> list[Alert]:
        """Stops waiting, for when the frames pause or end."""
        alerts = []
        while self._waiting:
            alerts += self._release()
        return alerts + self.alerting.conclude(end_tracks)

    def _step_to(self, stamp: float | None) -> float:
        last, self._last_stamp = self._last_stamp, stamp
        return 2 * STILL_GAP_S if stamp is None or last is None else stamp - last

    def _observation(self, frame: Frame, defects: Detections, step: float) -> Observation:
        self._time += step
        utc = frame.stamp if frame.stamp_is_utc else None
        index = next(self._indices)
        return Observation(
            defects, frame.picture.size, frame.source, frame.stamp, utc, index, self._time
        )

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
            world = self.alerting.world = self.alerting.world or WorldFrame(pose.place)
            if len(seen.defects):
                seen.cast_rays(camera, pose, world, self._gps_error_m)
        if self.obstacle:
            self.obstacles[self.obstacle] += 1
        return self.alerting.observe(seen)
