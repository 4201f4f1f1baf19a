"""The one pipeline behind the node, bags, photos and video."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from defect_perception.arrays import Floats
from defect_perception.assets.coverage import Shortfall
from defect_perception.assets.image_quality import ImageQuality, image_quality
from defect_perception.assets.passes import Passes
from defect_perception.assets.survey import Survey
from defect_perception.assets.tower_list import Tower
from defect_perception.detections import Detections
from defect_perception.errors import UserError
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.lens import FieldOfView
from defect_perception.geometry.poses import CameraPose, GpsTime
from defect_perception.geometry.readings import Reading
from defect_perception.inference.depth import DepthMap
from defect_perception.inference.detector import THRESHOLDS_ONLY, CropResult
from defect_perception.inference.models import Models
from defect_perception.inference.nms import HAS_A_VOTE
from defect_perception.inference.steps import Steps, finish
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.inspection.metric_depth import DepthScaler, MetricDepth
from defect_perception.inspection.observation import Context
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import DecodedOnce
from defect_perception.pipeline.live_zoom import LiveZoom, Told, depth_in
from defect_perception.settings import NodeSettings, Settings

_NO_TAGS = Obstacle(Reason.NO_TAGS)


@dataclass(frozen=True)
class PosedFrame(Frame):
    """A frame from a camera's card, with what its tags or subtitles say."""

    camera: Camera | None = None
    pose: CameraPose | Obstacle = _NO_TAGS
    datum: str = "takeoff"
    stamp_step_s: float = 1.0  # Its time may be this much later than its stamp.
    is_turned: bool = False  # By its EXIF tag.
    place: Geodetic | None = None  # Even without a pose, it tells which towers were near.
    height_m: float | None = None  # Above `datum`, so that matching can make up for lacking angles.
    takeoff_height: float | None = None  # Of its flight's take-off point, in `datum`.


@dataclass(frozen=True)
class Photo(PosedFrame):
    """One that stands alone."""

    trigger: str = ""  # The same for the photos that several lenses took at once.


@dataclass(frozen=True)
class VideoFrame(PosedFrame):
    """One of a stream, which needs no readings."""


class Analysis(NamedTuple):
    """What a frame's pixels say, whatever the frames before it were."""

    found: Detections
    quality: ImageQuality | None = None  # If the frame may count towards `clear`.
    near_misses: Detections | None = None
    depth: DepthMap | None = None  # If a detector has needed it.


class FrameResult(NamedTuple):
    detections: Detections
    alerts: list[Alert]  # With the revisions that are now due.
    depth: DepthMap | None = None  # If it has been estimated by now.
    depth_fault: str = ""
    is_inspected: bool = True  # False where live zoom was still busy with an earlier frame.


class Snapshot(NamedTuple):
    """What the inspection has come to, besides its alerts. Any thread may take one."""

    world: WorldFrame | None = None
    frames: int = 0
    path: Sequence[Geodetic] = ()  # It only ever grows.
    unplaced: Mapping[str, int] = {}  # How many frames could give no positions, by reason.
    surveys: Mapping[str, Survey] = {}
    glimpses: Mapping[str, Shortfall] = {}  # Of the listed towers that were in view.
    signs: Mapping[str, str] = {}  # For a tower, a frame with a near miss that was not pooled.
    obstacle: Obstacle | None = None  # To the last frame's positions.
    warning: str = ""  # What is amiss with the positions that are given.


class Pipeline:
    """Frames and readings in, detections and alerts out.

    Live, zoom has a budget of time, and the caller estimates depth on another thread.
    """

    def __init__(
        self, settings: Settings, log: Callable[[str], None], live: bool = False, threads: int = 0
    ) -> None:
        """`threads` replaces the setting, for models that are one of several workers."""
        self.settings = settings
        self._is_live = live
        own = settings.model_copy(update={"threads": threads or settings.threads})
        self.models = Models(own, log, depth_aside=live)
        self._geotagger = Geotagger(settings, live, self.models.policies)
        self._surveyor = surveyor = self._geotagger.surveying.surveyor
        self._passes = surveyor.towers and Passes(surveyor.towers, surveyor.needed_px)
        self._live_zoom: LiveZoom[tuple[Frame, Analysis]] | None = None
        if self.models.zoom and isinstance(settings, NodeSettings):
            self._live_zoom = LiveZoom(self.models, settings.zoom_share)
        self._depth_scaler = DepthScaler(self._geotagger.poses, settings.gps_error_m)
        self._depth_at: float | None = None
        self._last_was_inspected = True

    def add_reading(self, reading: Reading | None) -> None:
        """May be called from another thread. None stands for a message that was not valid."""
        if isinstance(reading, Camera | FieldOfView):
            self._geotagger.lens.add(reading)
        elif isinstance(reading, GpsTime):
            self._geotagger.clock.add(reading)
        elif reading is not None:
            self._geotagger.add_pose(reading)

    def process(
        self,
        frame: Frame,
        analysis: Analysis | None = None,
        on_detections: Callable[[Detections], None] | None = None,
        always_depth: bool = False,
    ) -> FrameResult:
        """Frames come in their order. A worker may have made the `analysis` ahead of time."""
        frame = replace(frame, picture=DecodedOnce.of(frame.picture))
        if self._live_zoom and not analysis:
            return self._process_live(frame, self._live_zoom, on_detections or (lambda _: None))
        analysis = analysis or self.analyse(frame, self.models, on_detections)
        depth, fault = analysis.depth, ""
        if not self._is_live:
            try:
                depth = self._follow_depth(frame, depth, always_depth)
            except UserError as error:  # The detections are still good.
                depth, fault = None, str(error)
        return FrameResult(analysis.found, self._geotag(frame, analysis), depth, fault)

    def analyse(
        self,
        frame: Frame,
        models: Models,
        on_detections: Callable[[Detections], None] | None = None,
        min_score: float = THRESHOLDS_ONLY,
    ) -> Analysis:
        """Offline, several threads may call it, each with its own `models`."""
        if models.zoom:
            frame = replace(frame, picture=models.zoom.decoded(frame.picture))
        first = models.first_look(frame.picture, min_score)
        with models.timer.stage("zoom" if models.zoom else "answer"):
            return finish(self._analysis(frame, first, models, on_detections, min_score))[1]

    def conclude(self, end_tracks: bool) -> list[Alert]:
        """Tells all that is known, for when the frames pause or end."""
        unfinished = self._live_zoom.finish() if self._live_zoom else []
        alerts = [alert for done in unfinished for alert in self._geotag(*done)]
        return alerts + self._geotagger.conclude(end_tracks)

    def snapshot(self) -> Snapshot:
        own = self._geotagger
        return Snapshot(
            world=own.alerting.world,
            frames=own.frames,
            path=own.path,
            unplaced=dict(own.obstacles),
            surveys=self._surveyor.surveys,
            glimpses=self._surveyor.glimpses,
            signs=self._surveyor.signs,
            obstacle=own.obstacle,
            warning=own.doubt,
        )

    def restore(
        self, inspection_id: str, earlier: Snapshot | None = None, alerts: Sequence[Alert] = ()
    ) -> None:
        """Names the inspection, and carries on from what an earlier process had of it."""
        own = self._geotagger
        own.alerting.inspection_id = inspection_id
        if earlier:
            own.resume(earlier.world, list(earlier.path), earlier.frames)
            own.obstacles.update(earlier.unplaced)
            self._surveyor.restore(earlier.surveys, earlier.glimpses)
            self._surveyor.signs = dict(earlier.signs)
        own.alerting.restore(list(alerts))

    @property
    def alerts(self) -> list[Alert]:
        """The latest state of each active one."""
        return self._geotagger.alerting.active

    @property
    def towers(self) -> Sequence[Tower]:
        return self._surveyor.towers.listed if self._surveyor.towers else ()

    @property
    def calibration(self) -> Camera | None:
        """That of `calibration_file`."""
        return self._geotagger.calibrated

    @property
    def fix_stamp(self) -> float | None:
        return self._geotagger.poses.fix_stamp

    @property
    def gps_time(self) -> float | None:
        return self._geotagger.clock.gps_now()

    @property
    def aircraft(self) -> tuple[Geodetic | None, Floats]:
        """Its last known place, and its FLU in ENU."""
        return self._geotagger.poses.latest()

    def towers_seen_poorly(self) -> dict[str, tuple[bool, int]]:
        """Of those passed: whether the aircraft is leaving, and the unread strings. Ask often."""
        if self._passes and (place := self.aircraft[0]):
            self._passes.fly_by(place)
        return self._passes.seen_poorly(self._surveyor.surveys) if self._passes else {}

    @property
    def depth_obstacle(self) -> Obstacle | None:
        """Why the last depth map got no metres."""
        return self._depth_scaler.obstacle

    def _process_live(
        self,
        frame: Frame,
        zoom: LiveZoom[tuple[Frame, Analysis]],
        on_detections: Callable[[Detections], None],
    ) -> FrameResult:
        frame = replace(frame, follows_uninspected=not self._last_was_inspected)

        def steps(first: list[CropResult], tell: Told) -> Steps[tuple[Frame, Analysis]]:
            return self._analysis(frame, first, self.models, tell, THRESHOLDS_ONLY)

        turn = zoom.take(frame.picture, steps, on_detections)
        self._last_was_inspected = turn.is_begun
        alerts = [alert for done in turn.done for alert in self._geotag(*done)]
        return FrameResult(turn.answer, alerts, turn.depth, is_inspected=turn.is_begun)

    def _analysis(
        self,
        frame: Frame,
        first: list[CropResult],
        models: Models,
        on_detections: Told | None,
        min_score: float,
    ) -> Steps[tuple[Frame, Analysis]]:
        """All that follows the first look. Offline it runs at once, and live in slices."""
        closely = yield from models.look_closer(frame.picture, first, min_score)
        everything = models.answer(closely, first, min(min_score, HAS_A_VOTE))
        found = models.policies.passing(everything, min_score)
        if on_detections:
            on_detections(found)
        quality = near_misses = None
        if models.reader or self.towers:
            _, near_misses, hardware, _ = models.policies.sort(everything)
            scale = 1.0 if models.zoom else min(first[0].view.scale, 1.0)
            quality = image_quality(frame.picture, hardware, scale)
        DecodedOnce.of(frame.picture).drop_large()
        return frame, Analysis(found, quality, near_misses, depth_in(first))

    def _geotag(self, frame: Frame, analysis: Analysis) -> list[Alert]:
        with self.models.timer.stage("geotag"):
            defects, _, hardware, people = self.models.policies.sort(analysis.found)
            context = Context(analysis.near_misses, hardware, people, analysis.quality)
            geotagger, alerts = self._geotagger, []
            if not isinstance(frame, PosedFrame):
                return geotagger.add_frame(frame, defects, context)
            if isinstance(frame.pose, CameraPose):
                alerts = geotagger.use_heights(frame.datum, frame.takeoff_height)
            add = geotagger.add_photo if isinstance(frame, Photo) else geotagger.add_video_frame
            return alerts + add(frame, defects, frame.camera, frame.pose, context, frame.place)

    def _follow_depth(
        self, frame: Frame, in_step: DepthMap | None, always: bool
    ) -> DepthMap | None:
        """Offline. Unless asked `always`, it skips the maps of no use."""
        is_posed = self._geotagger.poses.is_in_use or _own_pose(frame) is not None
        is_posed = is_posed and isinstance(self._camera_of(frame), Camera)
        is_due = bool(is_posed and frame.stamp and self.is_depth_due(frame.stamp))
        relative = None
        if self.models.depth and (is_due or always):
            relative = self.relative_depth(frame, in_step)
        self.scale_depth(frame, relative if is_due else None)
        return relative

    def relative_depth(self, frame: Frame, in_step: DepthMap | None) -> DepthMap:
        assert self.models.depth
        return self.models.depth.estimate(frame.picture) if in_step is None else in_step

    def is_depth_due(self, now: float) -> bool:
        """Keeps to `depth_rate_hz`: on the wall clock live, and otherwise on the stamps."""
        last = self._depth_at
        is_due = last is None or not 0 <= now - last < 1 / self.settings.depth_rate_hz
        self._depth_at = now if is_due else last
        return is_due

    def scale_depth(self, frame: Frame | None, relative: DepthMap | None) -> list[MetricDepth]:
        """Takes a frame's map, if there is a new one. Returns those that have got their metres."""
        if frame and relative is not None:
            self._depth_scaler.add(frame, self._camera_of(frame), relative, _own_pose(frame))
        maps = self._depth_scaler.release()
        self._geotagger.alerting.depth_maps.extend(maps)
        return maps

    def _camera_of(self, frame: Frame) -> Camera | Obstacle:
        if self._geotagger.consistency.is_lost:
            return Obstacle(Reason.VIEWS_DISAGREE)
        if isinstance(frame, VideoFrame):
            return self._geotagger.own_lens(frame.camera, frame.picture.size, Reason.NO_VIDEO_LENS)
        return self._geotagger.lens.at(frame.stamp, frame.picture.size)


def _own_pose(frame: Frame) -> CameraPose | None:
    pose = frame.pose if isinstance(frame, VideoFrame) else None
    return pose if isinstance(pose, CameraPose) else None
