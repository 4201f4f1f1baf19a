"""One frame's defects, with their rays in the world where the pose is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import lengths
from defect_perception.assets.image_quality import ImageQuality
from defect_perception.detections import Detections
from defect_perception.frame import Picture, Pixels
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import WorldFrame
from defect_perception.geometry.poses import CameraPose
from defect_perception.geometry.triangulation import View

# 1-sigma errors that differ from one view to the next. Stills are seconds apart and their tags
# are coarse, so much of what a stream's frames share is independent between them.
_STREAM_ANGLE, _STILL_ANGLE = math.radians(0.2), math.radians(1.5)
_STREAM_POSITION_M, _STILL_SHARE_OF_GPS = 0.03, 0.3
_SHARE_OF_BOX = 0.06
_EDGE_PX = 2


class Context(NamedTuple):
    """What a frame shows besides its defects."""

    crew: Detections | None = None  # What is amiss with people.
    everything: Detections | None = None  # With the components.
    qualities: Sequence[ImageQuality] = ()


NO_CONTEXT = Context()


@dataclass(eq=False)
class Observation:
    defects: Detections
    size: tuple[int, int]
    source: str
    stamp: float | None
    utc: float | None
    index: int  # Counts frames.
    time: float  # Never goes back, whatever the stamps do.
    is_still: bool = False  # No frame is near it in time, so none can confirm what it shows.
    has_stale_stamp: bool = False  # That of the frame before, whose pose this is not.
    lag_s: float = 0.0  # Of its stamp behind the poses, when it arrived.
    picture: Picture | None = None  # Kept, while memory allows, as evidence.
    grey: Pixels | None = None  # A small copy of some frames, to check the poses by.
    context: Context = NO_CONTEXT
    views: list[View] | None = None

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

        gps_sigma = pose.sigma_m or (gps_error_m, 2 * gps_error_m)
        angle = _STILL_ANGLE if self.is_still else _STREAM_ANGLE
        position = _STREAM_POSITION_M + self.is_still * _STILL_SHARE_OF_GPS * gps_sigma[0]
        position = math.hypot(position, pose.position_sigma_m)
        # A box that the frame's edge cuts has its centre in the wrong place.
        room = np.minimum(boxes[:, :2], self.size - boxes[:, 2:]).min(axis=1)
        of_box = sizes * np.where(room < _EDGE_PX, 0.5, _SHARE_OF_BOX)
        sigmas = np.hypot(math.hypot(angle, pose.angle_sigma), of_box)
        in_world = rays @ rotation.T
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
                self.is_still,
                pose.gps_epoch,
            )
            for ray, size, sigma in zip(in_world, sizes.tolist(), sigmas.tolist(), strict=True)
        ]
