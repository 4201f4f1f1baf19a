"""Reads standard ROS messages, from rclpy or from a bag: both name their fields alike."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.calibration.lens_file import checked_camera, is_off_centre
from defect_perception.frame import Frame
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.lens import FieldOfView
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, GpsTime
from defect_perception.obstacles import Obstacle, Reason
from defect_perception.pictures import compressed_picture, raw_picture

_NO_FIX, _NO_COVARIANCE = -1, 0


def stamp_of(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def frame_from(message: Any, source: str) -> Frame:
    """From an Image or a CompressedImage."""
    if hasattr(message, "encoding"):
        return Frame(raw_picture(message), source, stamp_of(message))
    return Frame(compressed_picture(message), source, stamp_of(message))


def camera_from(message: Any) -> Camera | None:
    """None for a CameraInfo that is all zeros, as an uncalibrated driver sends, or unusable."""
    matrix, size = np.array(message.k, float), (message.width, message.height)
    projection = np.array(message.p, float)
    if message.roi.width and message.roi.height:
        size = message.roi.width, message.roi.height
        matrix[[2, 5]] -= message.roi.x_offset, message.roi.y_offset
        projection[[2, 6]] -= message.roi.x_offset, message.roi.y_offset
    try:
        model, stamp = message.distortion_model, stamp_of(message)
        camera = checked_camera(size, matrix.tolist(), model, message.d, stamp, projection.tolist())
    except ValueError:
        return None
    whole, centre = (message.width, message.height), (round(message.k[2]), round(message.k[5]))
    if all(whole) and is_off_centre(whole, centre):
        return replace(camera, fault=Obstacle(Reason.OFF_CENTRE, sizes=(*whole, *centre)))
    return camera


def camera_info_fields(camera: Camera) -> dict[str, Any]:
    """The inverse of `camera_from`."""
    model = "plumb_bob" if len(camera.distortion) <= 5 else "rational_polynomial"
    return {
        "width": camera.size[0],
        "height": camera.size[1],
        "distortion_model": "equidistant" if camera.fisheye else model,
        "d": camera.distortion,
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.pad(camera.rectified().matrix, ((0, 0), (0, 1))).ravel(),
    }


def fix_from(message: Any) -> Fix | None:
    if message.status.status == _NO_FIX:  # Jazzy's "unknown" is a field that nobody set.
        return None
    east, north, up = map(float, message.position_covariance[::4])
    known = message.position_covariance_type != _NO_COVARIANCE
    known = known and all(0 < variance < math.inf for variance in (east, north, up))
    sigma_m = (math.sqrt(max(east, north)), math.sqrt(up)) if known else None
    place = Geodetic(message.latitude, message.longitude, message.altitude)
    return Fix(stamp_of(message), place, sigma_m)


def body_attitude_from(message: Any) -> BodyAttitude | None:
    if message.orientation_covariance[0] == -1:  # An Imu's way to say that it has no orientation.
        return None
    return BodyAttitude(stamp_of(message), xyzw_of(message.orientation))


def gimbal_attitude_from(message: Any) -> GimbalAttitude:
    return GimbalAttitude(stamp_of(message), xyzw_of(message.quaternion))


def field_of_view_from(message: Any) -> FieldOfView | None:
    horizontal = message.vector.x
    return FieldOfView(stamp_of(message), horizontal) if 0 < horizontal < math.pi else None


def gps_time_from(message: Any) -> GpsTime:
    return GpsTime(stamp_of(message), message.time_ref.sec + message.time_ref.nanosec * 1e-9)


def xyzw_of(quaternion: Any) -> Floats:
    return np.array([quaternion.x, quaternion.y, quaternion.z, quaternion.w])


# Topic: its type, and what reads it.
READINGS = {
    "camera_info": ("sensor_msgs/msg/CameraInfo", camera_from),
    "fix": ("sensor_msgs/msg/NavSatFix", fix_from),
    "imu": ("sensor_msgs/msg/Imu", body_attitude_from),
    "gimbal": ("geometry_msgs/msg/QuaternionStamped", gimbal_attitude_from),
    "field_of_view": ("geometry_msgs/msg/Vector3Stamped", field_of_view_from),
    "time_reference": ("sensor_msgs/msg/TimeReference", gps_time_from),
}
IMAGES = {"image": "sensor_msgs/msg/Image", "image/compressed": "sensor_msgs/msg/CompressedImage"}
