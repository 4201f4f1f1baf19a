"""The one pipeline behind the node, bags, photos and video."""

from collections.abc import Callable
from dataclasses import dataclass

from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import BodyAttitude, CameraPose, Fix, GimbalAttitude
from defect_perception.inference.depth import DepthMap
from defect_perception.inference.models import Models
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.inspection.metric_depth import DepthScaler, MetricDepth
from defect_perception.settings import Settings

Reading = Camera | Fix | BodyAttitude | GimbalAttitude


@dataclass(frozen=True)
class Photo(Frame):
    """A frame that stands alone, with what its tags say."""

    camera: Camera | None = None
    pose: CameraPose | str = "the photo has no tags"  # Or the reason why there is none.


class Pipeline:
    """`detect` and `geotag` are two calls, so that detections can be sent on between them.
    Live, another thread estimates and scales depth.
    """

    def __init__(self, settings: Settings, log: Callable[[str], None], live: bool = False) -> None:
        self.settings = settings
        self.models = Models(settings, log, depth_aside=live)
        self.geotagger = Geotagger(settings, live)
        self.depth_scaler = DepthScaler(self.geotagger.poses, settings.gps_error_m)
        self._depth_at: float | None = None

    def resume(
        self, origin: Geodetic | None, path: list[Geodetic], alerts: list[Alert], frames: int
    ) -> None:
        """Takes up a recorded inspection. Call it before the first reading."""
        geotagger = self.geotagger
        geotagger.alerting.world = WorldFrame(origin) if origin else None
        geotagger.alerting.restore(alerts)
        geotagger.path, geotagger.frames = path, frames

    def add_reading(self, reading: Reading | None) -> None:
        """May be called from another thread. None stands for a message that was not valid."""
        if isinstance(reading, Camera):
            self.geotagger.camera = reading
        elif reading is not None:
            self.geotagger.add_pose(reading)

    def detect(self, frame: Frame, min_score: float = 1.0) -> Detections:
        return self.models.detect(frame.picture, min_score)

    def geotag(self, frame: Frame, detections: Detections) -> list[Alert]:
        """The alerts and revisions that are now due."""
        with self.models.timer.stage("geotag"):
            defects, crew = self.models.alertable(detections)
            if isinstance(frame, Photo):
                return self.geotagger.add_photo(frame, defects, frame.camera, frame.pose, crew)
            return self.geotagger.add_frame(frame, defects, crew)

    def follow_depth(self, frame: Frame, always: bool) -> DepthMap | None:
        """Offline, just after `detect`. Unless asked `always`, it skips the maps of no use."""
        is_posed = self.geotagger.poses.is_in_use and self.geotagger.camera
        is_due = bool(is_posed and frame.stamp and self.is_depth_due(frame.stamp))
        relative = None
        if self.models.depth and (is_due or always):
            relative = self.relative_depth(frame, self.models.depth_in_step)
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
            self.depth_scaler.add(frame, self.geotagger.camera, relative)
        maps = self.depth_scaler.release()
        self.geotagger.alerting.depth_maps.extend(maps)
        return maps
