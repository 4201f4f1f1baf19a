"""The one pipeline behind the node, bags, photos and video."""

from collections.abc import Callable
from dataclasses import dataclass

from defect_perception.detections import Detections
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import BodyAttitude, CameraPose, Fix, GimbalAttitude
from defect_perception.inference.backend import open_backend
from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import load_model
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.geotagger import Geotagger
from defect_perception.settings import Settings

Reading = Camera | Fix | BodyAttitude | GimbalAttitude


@dataclass(frozen=True)
class Photo(Frame):
    """A frame that stands alone, with what its tags say."""

    camera: Camera | None = None
    pose: CameraPose | str = "the photo has no tags"  # Or the reason why there is none.


def open_detector(settings: Settings, log: Callable[[str], None]) -> Detector:
    model = load_model(settings.model)
    detector = Detector(model, open_backend(model, settings.backend, settings.threads, log))
    log(f"{model.name} runs on {detector.backend.description}")
    return detector


class Pipeline:
    """`detect` and `geotag` are two calls, so that detections can be sent on between them."""

    def __init__(self, settings: Settings, log: Callable[[str], None]) -> None:
        self.settings = settings
        self.detector = open_detector(settings, log)
        self.geotagger = Geotagger(settings)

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
        return self.detector.detect(frame.picture, min_score)

    def geotag(self, frame: Frame, detections: Detections) -> list[Alert]:
        """The alerts and revisions that are now due."""
        with self.detector.timer.stage("geotag"):
            defects = self.detector.defects(detections)
            if isinstance(frame, Photo):
                return self.geotagger.add_photo(frame, defects, frame.camera, frame.pose)
            return self.geotagger.add_frame(frame, defects)
