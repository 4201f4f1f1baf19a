"""Builds the standard messages that several nodes send."""

from array import array
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Quaternion, QuaternionStamped, Vector3, Vector3Stamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix, TimeReference
from std_msgs.msg import Header

from defect_perception.arrays import Floats
from defect_perception.frame import Pixels
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.lens import FieldOfView
from defect_perception.geometry.poses import Fix, GimbalAttitude, GpsTime
from defect_perception.geometry.readings import Telemetered
from defect_perception.sources.messages import camera_info_fields

_NOT_MEASURED = [-1.0, *[0.0] * 8]


def time_message(stamp: float) -> Time:
    seconds, nanoseconds = divmod(round(stamp * 1e9), 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def point_message(position: Floats) -> Point:
    x, y, z = position.tolist()
    return Point(x=x, y=y, z=z)


def quaternion_message(xyzw: Floats) -> Quaternion:
    x, y, z, w = xyzw.tolist()
    return Quaternion(x=x, y=y, z=z, w=w)


def image_message(pixels: Pixels, header: Header) -> Image:
    """Of BGR pixels, or of a float32 map."""
    height, width = pixels.shape[:2]
    encoding = "bgr8" if pixels.ndim == 3 else "32FC1"
    # On Humble, anything but an array.array is checked byte by byte.
    data = array("B", pixels.tobytes())
    step = len(data) // height
    return Image(header=header, width=width, height=height, step=step, encoding=encoding, data=data)


def camera_info_message(camera: Camera, header: Header) -> CameraInfo:
    fields = camera_info_fields(camera)
    return CameraInfo(header=header, **fields | {"d": fields["d"].tolist()})


def compressed_message(jpeg: bytes, header: Header) -> CompressedImage:
    return CompressedImage(header=header, format="jpeg", data=array("B", jpeg))


def fix_message(header: Header, place: Geodetic, covariance_enu: Floats | None) -> NavSatFix:
    latitude, longitude, altitude = map(float, place)
    fix = NavSatFix(header=header, latitude=latitude, longitude=longitude, altitude=altitude)
    fix.status.status, fix.status.service = fix.status.STATUS_FIX, fix.status.SERVICE_GPS
    if covariance_enu is not None:
        fix.position_covariance = covariance_enu.ravel()
        fix.position_covariance_type = NavSatFix.COVARIANCE_TYPE_KNOWN
    return fix


def reading_message(reading: Telemetered, frame_id: str) -> tuple[str, Any]:
    """The topic and the message."""
    header = Header(stamp=time_message(reading.stamp), frame_id=frame_id)
    if isinstance(reading, Fix):
        covariance = np.diag(np.repeat(reading.sigma_m, (2, 1)) ** 2) if reading.sigma_m else None
        return "fix", fix_message(header, reading.place, covariance)
    if isinstance(reading, FieldOfView):
        return "field_of_view", Vector3Stamped(header=header, vector=Vector3(x=reading.horizontal))
    if isinstance(reading, GpsTime):
        utc = time_message(reading.utc)
        return "time_reference", TimeReference(header=header, time_ref=utc, source="gps")
    turn = quaternion_message(reading.xyzw)
    if isinstance(reading, GimbalAttitude):
        return "gimbal", QuaternionStamped(header=header, quaternion=turn)
    return "imu", Imu(
        header=header,
        orientation=turn,
        angular_velocity_covariance=_NOT_MEASURED,
        linear_acceleration_covariance=_NOT_MEASURED,
    )
