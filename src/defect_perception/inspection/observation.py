"""One frame's defects, with their rays in the world where the pose is known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import lengths
from defect_perception.assets.image_quality import ImageQuality
from defect_perception.assets.strings.keyframes import Mark
from defect_perception.detections import Detections
from defect_perception.frame import Picture, Pixels
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.poses import CameraPose
from defect_perception.geometry.triangulation import View
from defect_perception.inspection.cadence import STREAM, Cadence
from defect_perception.obstacles import Obstacle

_SHARE_OF_BOX = 0.06
_EDGE_PX = 2


class Context(NamedTuple):
    """What a frame shows besides its defects."""

    near_misses: Detections | None = None
    hardware: Detections | None = None
    people_at_risk: Detections | None = None
    quality: ImageQuality | None = None  # Without it, the frame proves nothing sound.


NO_CONTEXT = Context()


class SeenFrom(NamedTuple):
    """The camera's place, which is never the defect's."""

    longitude: float
    latitude: float
    bearing_deg: float | None = None  # Towards the defect, clockwise from north.


@dataclass(eq=False)
class Observation:
    defects: Detections
    size: tuple[int, int]
    source: str
    stamp: float | None
    utc: float | None
    index: int  # Counts frames.
    time: float  # Never goes back, whatever the stamps do.
    cadence: Cadence = STREAM
    has_stale_stamp: bool = False  # That of the frame before, whose pose this is not.
    lag_s: float = 0.0  # Of its stamp behind the poses, when it arrived.
    picture: Picture | None = None  # Kept, while memory allows, as evidence.
    grey: Pixels | None = None  # A small copy of some frames, to check the poses by.
    context: Context = NO_CONTEXT
    place: Geodetic | None = None  # The camera's, which may be known without a pose.
    own: tuple[Camera | Obstacle, CameraPose | Obstacle] | None = None  # If the frame brings them.
    views: list[View] | None = None
    bearings_deg: list[float] | None = None
    marks: Mapping[int, Mark] = field(
        default_factory=dict
    )  # By row, if the map of strings took it.

    @property
    def everything(self) -> Detections:
        return Detections.chained([self.defects, *filter(None, [self.context.hardware])])

    def seen_from(self, row: int) -> SeenFrom | None:
        bearing = self.bearings_deg[row] if self.bearings_deg else None
        return self.place and SeenFrom(self.place.longitude, self.place.latitude, bearing)

    def keep(self, rows: list[int]) -> None:
        """Drops the other defects."""
        self.defects = self.defects[np.array(rows, np.intp)]
        self.views = self.views and [self.views[row] for row in rows]
        self.bearings_deg = self.bearings_deg and [self.bearings_deg[row] for row in rows]
        self.marks = {new: self.marks[old] for new, old in enumerate(rows) if old in self.marks}

    def cast_rays(
        self, camera: Camera, pose: CameraPose, world: WorldFrame, gps_error_m: float
    ) -> None:
        origin, rotation = pose.in_world(world)
        up = rotation @ pose.rotation[2]
        boxes = self.defects.boxes.astype(float)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        points = np.concatenate([centres, boxes[:, :2], boxes[:, 2:]])
        rays, first_corner, last_corner = camera.rays(points, self.size).reshape(3, -1, 3)
        sizes = lengths(last_corner - first_corner) / math.sqrt(2)
        self.bearings_deg = (np.degrees(np.arctan2(*pose.rotation[:2] @ rays.T)) % 360).tolist()

        gps_sigma, cadence = pose.sigma_m or (gps_error_m, 2 * gps_error_m), self.cadence
        position = cadence.position_m + cadence.share_of_gps * gps_sigma[0]
        position = math.hypot(position, pose.position_sigma_m)
        # A box that the frame's edge cuts has its centre in the wrong place.
        room = np.minimum(boxes[:, :2], self.size - boxes[:, 2:]).min(axis=1)
        of_box = sizes * np.where(room < _EDGE_PX, 0.5, _SHARE_OF_BOX)
        sigmas = np.hypot(math.hypot(cadence.angle, pose.angle_sigma), of_box)
        in_world, per_delay = rays @ rotation.T, pose.per_delay @ pose.rotation @ rotation.T
        self.views = [
            View(
                self.time,
                origin,
                ray,
                size,
                sigma,
                position,
                gps_sigma,
                up,
                cadence.stands_alone,
                pose.gps_epoch,
                per_delay,
            )
            for ray, size, sigma in zip(in_world, sizes.tolist(), sigmas.tolist(), strict=True)
        ]
