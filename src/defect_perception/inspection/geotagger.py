"""Joins each frame's defects with the camera's pose, and passes them on in order."""

import math
import time
from collections import Counter, deque
from dataclasses import replace
from pathlib import Path

import numpy as np

from defect_perception.assets.tower_list import read_towers
from defect_perception.assets.towers import Towers
from defect_perception.calibration.lens_file import calibration_in
from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.lens import Lens, lens_of_photo
from defect_perception.geometry.parallax import PosedImage
from defect_perception.geometry.pose_consistency import EVERY_S, IMAGE_PX, PoseConsistencyCheck
from defect_perception.geometry.poses import (
    TIME_JUMP_S,
    BodyAttitude,
    CameraPose,
    Fix,
    GimbalAttitude,
    PoseHistory,
    is_on_earth,
)
from defect_perception.inference.policies import Policies
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.alerting import Alerting
from defect_perception.inspection.cadence import MATCHED_STILLS, SPARSE, STILLS, STREAM
from defect_perception.inspection.observation import NO_CONTEXT, Context, Observation
from defect_perception.inspection.surveying import Surveying
from defect_perception.inspection.utc_clock import UtcClock
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import grey_copy
from defect_perception.settings import Settings

STILL_GAP_S = 1.2  # A frame this far from both its neighbours is treated as a photo.
_SPARSE_GAP_S = 0.9
_POSE_PATIENCE_S = 1.1  # How long a frame waits for the poses that follow it.
_NOMINAL_FRAME_S = 0.1  # Offline, the step between frames whose stamps do not advance.
_MOST_WAITING_PICTURES = 8
_FIX_HOLDS_S = 3.0  # For where a frame without a pose was taken.
_HEADING_DISAGREES = "the views disagree on the heading, so errors are wide: check mount_yaw_deg"
_DISAGREED = "the views have disagreed, so errors are wide: check the zoom and time_offset_s"
_SUSPECT_SIGMA_M = 3.0
_PATH_STEP_M = 2.0


class Geotagger:
    def __init__(
        self, settings: Settings, live: bool = False, policies: Policies | None = None
    ) -> None:
        self.poses = PoseHistory(settings)
        self.calibrated = calibration_in(settings)
        self.lens = Lens(self.calibrated, settings.is_rectified)
        self.consistency = PoseConsistencyCheck()
        self.clock = UtcClock()
        assets = Path(settings.assets).expanduser()
        towers = Towers(read_towers(assets)) if settings.assets else None
        policies = policies or Policies(settings)
        self.alerting = Alerting(settings, policies, towers)
        self.surveying = Surveying(self.alerting, policies, settings.gps_error_m)
        self.obstacle: Obstacle | None = None  # Why the last frame could give no positions, if so.
        self.obstacles: Counter[str] = Counter()
        self.frames = 0
        self.path: list[Geodetic] = []  # Only ever appended to, so other threads may read it.
        self._settings = settings
        self._waiting: deque[Observation] = deque()
        self._path_end = np.full(3, np.inf)
        self._time, self._checked_at = 0.0, -math.inf
        self._is_live, self._arrived_at = live, time.monotonic()
        self._last_stamp: float | None = None
        self._last_fix: Fix | None = None
        self._follows_video = False

    @property
    def doubt(self) -> str:
        """What is amiss with the positions that are given."""
        if self.consistency.is_suspect:
            return _DISAGREED
        return _HEADING_DISAGREES if self.alerting.heading.misfit else ""

    def add_pose(self, sample: Fix | BodyAttitude | GimbalAttitude) -> None:
        """May be called from another thread."""
        if isinstance(sample, Fix) and is_on_earth(sample.place):
            self._visit(sample.place)
            self._last_fix = sample
        self.poses.add(sample)

    def add_frame(
        self,
        frame: Frame,
        defects: Detections,
        context: Context = NO_CONTEXT,
        own: tuple[Camera | Obstacle, CameraPose | Obstacle] | None = None,
        place: Geodetic | None = None,
    ) -> list[Alert]:
        """A frame of a stream, whose pose is interpolated once the later samples are in."""
        step = self._step_to(frame.stamp)
        now = time.monotonic()
        since_last = now - self._arrived_at if self._is_live else _NOMINAL_FRAME_S
        self._arrived_at, alerts = now, []
        if step < -TIME_JUMP_S:
            alerts = self.conclude(end_tracks=True)
            self.alerting.heading.forget()
        cadence = STILLS if abs(step) > STILL_GAP_S else STREAM
        if frame.follows_uninspected and step > _SPARSE_GAP_S:
            cadence = SPARSE
        if self._waiting and self._waiting[-1].cadence is STILLS:
            self._waiting[-1].cadence = cadence
        seen = self._observation(frame, defects, context, step if step > 0 else since_last)
        seen.cadence, seen.own, seen.place = cadence, own, place
        fix = None if own else self._last_fix
        if fix and abs(fix.stamp - (frame.stamp or math.inf)) < _FIX_HOLDS_S:
            seen.place = fix.place
        seen.has_stale_stamp = step == 0
        if frame.stamp and frame.fix_stamp:
            seen.lag_s = frame.fix_stamp - frame.stamp - max(self._settings.time_offset_s, 0)
        is_posed = isinstance(own[1], CameraPose) if own else self.poses.is_in_use
        if is_posed and seen.time - self._checked_at >= EVERY_S:
            seen.grey, self._checked_at = grey_copy(frame.picture, IMAGE_PX), seen.time
        self._waiting.append(seen)
        while self._waiting and self._is_due(self._waiting[0]):
            alerts += self._release()
        return alerts

    def add_video_frame(
        self,
        frame: Frame,
        defects: Detections,
        camera: Camera | None,
        pose: CameraPose | Obstacle,
        context: Context = NO_CONTEXT,
        place: Geodetic | None = None,
    ) -> list[Alert]:
        """A frame of a stream that brings its own pose, or perhaps only its `place`."""
        if isinstance(pose, CameraPose):
            self._visit(pose.place)
        lens = self.own_lens(camera, frame.picture.size, Reason.NO_VIDEO_LENS)
        self._follows_video = True
        return self.add_frame(frame, defects, context, (lens, pose), place)

    def add_photo(
        self,
        frame: Frame,
        defects: Detections,
        camera: Camera | None,
        pose: CameraPose | Obstacle,
        context: Context = NO_CONTEXT,
        place: Geodetic | None = None,
    ) -> list[Alert]:
        """A photo that brings its own pose, or perhaps only its `place`."""
        # Where a card's videos end and its photos begin, the photos are judged afresh.
        alerts = self.conclude(end_tracks=True) if self._follows_video else []
        if self._follows_video:
            self.consistency, self._follows_video = PoseConsistencyCheck(), False
        step = abs(self._step_to(frame.stamp))
        seen = self._observation(frame, defects, context, max(step, _NOMINAL_FRAME_S))
        seen.cadence, seen.place = STILLS, place
        if isinstance(pose, CameraPose):
            seen.cadence = MATCHED_STILLS if pose.block else STILLS
            self._visit(pose.place)
        lens = self.own_lens(camera, seen.size, Reason.NO_FOCAL_LENGTH)
        return alerts + self._observe(seen, lens, pose)

    def own_lens(
        self, camera: Camera | None, size: tuple[int, int], lack: Reason
    ) -> Camera | Obstacle:
        """The calibration of a frame that may bring its own."""
        return lens_of_photo(camera, self.lens if self.calibrated else None, size, lack)

    def use_heights(self, datum: str, takeoff_height: float | None) -> list[Alert]:
        """What the next poses count from. No track goes on across a change of the datum."""
        alerting = self.alerting
        alerts = self.conclude(end_tracks=True) if datum != alerting.datum and self.path else []
        alerting.datum, alerting.takeoff_height = datum, takeoff_height
        return alerts

    def resume(self, world: WorldFrame | None, path: list[Geodetic], frames: int) -> None:
        self.alerting.world = world or self.alerting.world
        self.path, self._path_end = path, np.full(3, np.inf)
        self.frames += frames

    def conclude(self, end_tracks: bool) -> list[Alert]:
        """Stops waiting, for when the frames pause or end."""
        alerts = []
        while self._waiting:
            alerts += self._release()
        alerts += self.alerting.conclude(end_tracks)
        return alerts + self.surveying.sum_up(is_last=end_tracks)

    def _visit(self, place: Geodetic) -> None:
        world = self.alerting.world = self.alerting.world or WorldFrame(place)
        position = world.position_of(place)
        if math.dist(position, self._path_end) >= _PATH_STEP_M:
            self.path.append(place)
            self._path_end = position

    def _step_to(self, stamp: float | None) -> float:
        last, self._last_stamp = self._last_stamp, stamp
        return 2 * STILL_GAP_S if stamp is None or last is None else stamp - last

    def _observation(
        self, frame: Frame, defects: Detections, context: Context, step: float
    ) -> Observation:
        self._time += step
        self.frames += 1
        utc = self.clock.utc_of(frame.stamp) if frame.stamp_is_utc else None
        size, source = frame.picture.size, frame.source
        seen = Observation(defects, size, source, frame.stamp, utc, self.frames, self._time)
        held = sum(waiting.picture is not None for waiting in self._waiting)
        seen.context = context
        if (defects or context.near_misses) and held < _MOST_WAITING_PICTURES:
            seen.picture = frame.picture
        return seen

    def _is_due(self, seen: Observation) -> bool:
        waited = self._time - seen.time
        if seen.cadence.stands_alone and not waited:
            return False  # Only the next frame can tell whether this one stands alone.
        if waited > _POSE_PATIENCE_S or seen.own or not (seen.stamp and self.poses.is_in_use):
            return True
        return self.poses.has_passed(seen.stamp)

    def _release(self) -> list[Alert]:
        seen = self._waiting.popleft()
        if seen.own:
            return self._observe(seen, *seen.own)
        return self._observe(seen, self.lens.at(seen.stamp, seen.size), self._pose_of(seen))

    def _pose_of(self, seen: Observation) -> CameraPose | Obstacle:
        if not seen.stamp:
            return Obstacle(Reason.NO_STAMP)
        if seen.has_stale_stamp:
            return Obstacle(Reason.REPEATED_STAMP)
        # A clock that is behind would find poses, but from further back along the line.
        if seen.lag_s > self._settings.most_lag_s * seen.cadence.lag_allowed:
            return Obstacle(Reason.LATE_STAMP)
        return self.poses.for_frame(seen.stamp)

    def _observe(
        self, seen: Observation, camera: Camera | Obstacle, pose: CameraPose | Obstacle
    ) -> list[Alert]:
        world, alerts = self.alerting.world, []
        if isinstance(pose, Obstacle):
            return self._unplaced(seen, pose)
        seen.place = pose.place
        if isinstance(camera, Obstacle):
            return self._unplaced(seen, camera)
        if seen.grey is not None and world:
            image = PosedImage(seen.grey, camera, *pose.in_world(world), seen.time)
            self.consistency.add(image, pose.angle_sigma, pose.is_mount_assumed)
            if self.consistency.is_lost:
                alerts = self.alerting.distrust_since(self.consistency.sound_until)
        if reason := self.consistency.reason:
            return alerts + self._unplaced(seen, Obstacle(reason))
        if self.consistency.is_suspect:
            sigma_m = np.hypot(pose.sigma_m or self.poses.usual_sigma_m, _SUSPECT_SIGMA_M)
            pose = replace(pose, sigma_m=tuple(sigma_m.tolist()))
        self.obstacle = None
        return self.surveying.observe(seen, camera, pose) if world else self.alerting.observe(seen)

    def _unplaced(self, seen: Observation, obstacle: Obstacle) -> list[Alert]:
        self.obstacle = obstacle
        self.obstacles[str(obstacle)] += 1
        if seen.cadence.stands_alone and seen.context.near_misses:
            self.surveying.surveyor.note_sign(seen.place, seen.source)
        return self.alerting.observe(seen)
