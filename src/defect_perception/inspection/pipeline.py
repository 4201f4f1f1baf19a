"""The one pipeline behind the node, bags, photos and video."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.lens import FieldOfView
from defect_perception.geometry.poses import CameraPose, GpsTime
from defect_perception.geometry.readings import Reading
from defect_perception.inference.depth import DepthMap
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.models import Models
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.inspection.image_quality import ImageQuality, image_qualities
from defect_perception.inspection.metric_depth import DepthScaler, MetricDepth
from defect_perception.inspection.observation import Context
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.settings import Settings

_NO_TAGS = Obstacle(Reason.NO_TAGS)


@dataclass(frozen=True)
class Photo(Frame):
    """A frame that stands alone, with what its tags say."""

    camera: Camera | None = None
    pose: CameraPose | Obstacle = _NO_TAGS
    datum: str = "takeoff"
    stamp_step_s: float = 1.0  # Its time may be this much later than its stamp.
    is_turned: bool = False  # By its EXIF tag.
    place: Geodetic | None = None  # Even without a pose, it tells which towers were near.


class Analysis(NamedTuple):
    """What a frame's pixels say, whatever the frames before it were."""

    found: Detections
    qualities: Sequence[ImageQuality] = ()
    depth: DepthMap | None = None  # If a detector has needed it.


class Pipeline:
    """`detect` and `geotag` are two calls, so that detections can be sent on between them.
    Live, another thread estimates and scales depth.
    """

    def __init__(
        self, settings: Settings, log: Callable[[str], None], live: bool = False, threads: int = 0
    ) -> None:
        """`threads` replaces the setting, for models that are one of several lanes."""
        self.settings = settings
        self.geotagger = Geotagger(settings, live)
        own = settings.model_copy(update={"threads": threads or settings.threads})
        self.models = Models(own, log, depth_aside=live)
        self.depth_scaler = DepthScaler(self.geotagger.poses, settings.gps_error_m)
        self._depth_at: float | None = None

    def add_reading(self, reading: Reading | None) -> None:
        """May be called from another thread. None stands for a message that was not valid."""
        if isinstance(reading, Camera | FieldOfView):
            self.geotagger.lens.add(reading)
        elif isinstance(reading, GpsTime):
            self.geotagger.clock.add(reading)
        elif reading is not None:
            self.geotagger.add_pose(reading)

    def detect(self, frame: Frame) -> Detections:
        return self.models.detect(frame.picture)

    def quality(self, frame: Frame, detections: Detections) -> list[ImageQuality]:
        """Only coverage needs this. It may be called from any thread."""
        if not self.geotagger.coverage:
            return []
        models = self.models
        scale = (
            1.0
            if models.looks_closely
            else Letterbox.fit(frame.picture.size, models.main.canvas).scale
        )
        hardware = models.hardware(detections).boxes.tolist()
        return image_qualities(frame.picture, hardware, min(scale, 1.0))

    def geotag(
        self, frame: Frame, detections: Detections, qualities: Sequence[ImageQuality] = ()
    ) -> list[Alert]:
        """The alerts and revisions that are now due."""
        with self.models.timer.stage("geotag"):
            defects, crew = self.models.alertable(detections)
            everything = Detections.chained([defects, self.models.hardware(detections)])
            context = Context(crew, everything, qualities)
            if isinstance(frame, Photo):
                alerting = self.geotagger.alerting
                alerting.datum = frame.datum
                alerting.last_place = frame.place or alerting.last_place
                return self.geotagger.add_photo(frame, defects, frame.camera, frame.pose, context)
            return self.geotagger.add_frame(frame, defects, context)

    def follow_depth(self, frame: Frame, in_step: DepthMap | None, always: bool) -> DepthMap | None:
        """Offline. Unless asked `always`, it skips the maps of no use."""
        is_posed = self.geotagger.poses.is_in_use and isinstance(self._camera_of(frame), Camera)
        is_due = bool(is_posed and frame.stamp and self.is_depth_due(frame.stamp))
        relative = None
        if self.models.depth and (is_due or always):
            relative = self.relative_depth(frame, in_step)
        self.scale_depth(frame, relative if is_due else None)
        return relative

    def relative_depth(self, frame: Frame, in_step: DepthMap | None) -> DepthMap:
        assert self.models.depth
        return self.models.depth.estimate(frame.picture) if in_step is None else in_step

    def is_depth_due(self, time: float) -> bool:
        """Keeps to `depth_rate_hz`: on the wall clock live, and otherwise on the stamps."""
        last = self._depth_at
        is_due = last is None or not 0 <= time - last < 1 / self.settings.depth_rate_hz
        self._depth_at = time if is_due else last
        return is_due

    def scale_depth(self, frame: Frame | None, relative: DepthMap | None) -> list[MetricDepth]:
        """Takes a frame's map, if there is a new one. Returns those that have got their metres."""
        if frame and relative is not None:
            self.depth_scaler.add(frame, self._camera_of(frame), relative)
        maps = self.depth_scaler.release()
        self.geotagger.alerting.depth_maps.extend(maps)
        return maps

    def _camera_of(self, frame: Frame) -> Camera | Obstacle:
        if self.geotagger.consistency.is_lost:
            return Obstacle(Reason.VIEWS_DISAGREE)
        return self.geotagger.lens.at(frame.stamp, frame.picture.size)
