"""What a photo's tags, or a log, say of its pose, and how far that is to be trusted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic, WorldFrame
from defect_perception.geometry.lens import Lens, lens_of_photo
from defect_perception.geometry.poses import CameraPose
from defect_perception.obstacles import Reason
from defect_perception.pipeline.pipeline import Photo

# The part of a GPS's error that changes between the photos of one tower: across, and in height.
_CHANGING_SHARE = np.array([0.5, 0.5, 0.25])
_LEAST_SIGMA_M = 0.1  # Even with RTK, the antenna is not the lens.
_NO_HEIGHT_SIGMA_M = 100.0
_TILT_SIGMA, _HEADING_SIGMA = math.radians(2.0), math.radians(5.0)
_DOUBTFUL_PLACE = (Reason.TWO_POSITIONS, Reason.NO_FIX)


class Prior(NamedTuple):
    """In the world frame of the photo's group."""

    camera: Camera
    is_calibrated: bool  # Otherwise the lens is refined too.
    position: Floats
    has_height: bool
    rotation: Floats | None  # From the optical frame.
    gps_sigma_m: tuple[float, float]  # The whole error: horizontal and vertical.
    position_sigmas: Floats  # The part that differs from photo to photo.
    tilt_sigma: float = _TILT_SIGMA
    heading_sigma: float = _HEADING_SIGMA


def place_of(photo: Photo) -> Geodetic | None:
    """None for a photo that cannot be matched."""
    if isinstance(photo.pose, CameraPose):
        return photo.pose.place
    if photo.place is None or photo.pose.reason in _DOUBTFUL_PLACE:
        return None
    return photo.place._replace(height=photo.height_m or 0.0)


def has_height(photo: Photo) -> bool:
    return isinstance(photo.pose, CameraPose) or photo.height_m is not None


def camera_of(photo: Photo, calibrated: Camera | None) -> Camera | None:
    """The one that geotagging will use."""
    camera = lens_of_photo(
        photo.camera, Lens(calibrated) if calibrated else None, photo.picture.size
    )
    return camera if isinstance(camera, Camera) else None


def priors_of(
    photos: Sequence[Photo], calibrated: Camera | None, gps_error_m: float
) -> tuple[WorldFrame, list[Prior]]:
    """For photos that each have a place and a camera. At least one must have a height."""
    origin = place_of(next(filter(has_height, photos)))
    assert origin
    world = WorldFrame(origin)
    return world, [_prior_of(photo, calibrated, world, gps_error_m) for photo in photos]


def _prior_of(
    photo: Photo, calibrated: Camera | None, world: WorldFrame, gps_error_m: float
) -> Prior:
    pose, place, camera = photo.pose, place_of(photo), camera_of(photo, calibrated)
    assert place and camera
    is_calibrated = camera is not photo.camera or camera.fisheye or bool(camera.distortion.any())
    stated = pose.sigma_m if isinstance(pose, CameraPose) else None
    across, up = gps_sigma_m = stated or (gps_error_m, 2 * gps_error_m)
    sigmas = np.hypot(_CHANGING_SHARE * (across, across, up), _LEAST_SIGMA_M)
    if not isinstance(pose, CameraPose):
        if not has_height(photo):
            place, sigmas[2] = place._replace(height=world.origin.height), _NO_HEIGHT_SIGMA_M
        position = world.position_of(place)
        return Prior(camera, is_calibrated, position, has_height(photo), None, gps_sigma_m, sigmas)
    position, rotation = pose.in_world(world)
    return Prior(
        camera,
        is_calibrated,
        position,
        True,
        rotation,
        gps_sigma_m,
        np.hypot(sigmas, pose.position_sigma_m),
        math.hypot(_TILT_SIGMA, pose.angle_sigma),
        math.hypot(_HEADING_SIGMA, pose.angle_sigma),
    )


def heading_of(turns: Floats) -> Floats:
    """The angle about the vertical of each rotation within the world."""
    return np.arctan2(turns[..., 1, 0] - turns[..., 0, 1], turns[..., 0, 0] + turns[..., 1, 1])
