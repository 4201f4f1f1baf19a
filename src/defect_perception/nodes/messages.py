"""Builds the standard messages that several nodes send."""

from array import array

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Quaternion, QuaternionStamped
from sensor_msgs.msg import CompressedImage, Image, Imu, NavSatFix
from std_msgs.msg import Header

from defect_perception.frame import Pixels
from defect_perception.geometry.arrays import Floats
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude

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
    height, width, _ = pixels.shape
    # On Humble, anything but an array.array is checked byte by byte.
    data = array("B", pixels.tobytes())
    return Image(
        header=header, width=width, height=height, step=3 * width, encoding="bgr8", data=data
    )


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


def reading_message(
    reading: Fix | BodyAttitude | GimbalAttitude, frame_id: str
) -> tuple[str, NavSatFix | Imu | QuaternionStamped]:
    """The topic and the message."""
    header = Header(stamp=time_message(reading.stamp), frame_id=frame_id)
    if isinstance(reading, Fix):
        covariance = np.diag(np.repeat(reading.sigma_m, (2, 1)) ** 2) if reading.sigma_m else None
        return "fix", fix_message(header, reading.place, covariance)
    turn = quaternion_message(reading.xyzw)
    if isinstance(reading, GimbalAttitude):
        return "gimbal", QuaternionStamped(header=header, quaternion=turn)
    return "imu", Imu(
        header=header,
        orientation=turn,
        angular_velocity_covariance=_NOT_MEASURED,
        linear_acceleration_covariance=_NOT_MEASURED,
    )
