"""The gimbal topics of other drivers in a bag, which differ in their types, units and frames."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from defect_perception.arrays import Floats
from defect_perception.geometry import rotations
from defect_perception.geometry.gimbal_reports import FROM_HEADING, in_enu
from defect_perception.geometry.poses import BodyAttitude, GimbalAttitude
from defect_perception.sources.bag_files import Topic
from defect_perception.sources.messages import stamp_of, xyzw_of

MAVROS_STATUS = "mavros_msgs/msg/GimbalDeviceAttitudeStatus"
# For a bag that does not hold the definition.
MAVROS_STATUS_FIELDS = """
std_msgs/Header header
uint8 target_system
uint8 target_component
uint16 flags
geometry_msgs/Quaternion q
float32 angular_velocity_x
float32 angular_velocity_y
float32 angular_velocity_z
uint32 failure_flags
"""
_VECTOR = "geometry_msgs/msg/Vector3Stamped"
_LOOKS_LIKE_ONE = re.compile(
    r"(?i)(gimbal|mount).*(angle|attitude|orientation|rpy|euler|pose|quat)"
)
_COMMAND = re.compile(r"(?i)cmd|command|set_|setpoint|target|desired|goal")
_HEADING_FRESH_S = 0.3


class _Driver(NamedTuple):
    kind: str
    name: str  # A pattern, where other topics have the same type.
    read: Callable[[Any, Floats | None], Floats | None]  # A message, and the airframe's attitude.


def _vector(message: Any) -> list[float]:
    return [message.vector.x, message.vector.y, message.vector.z]


def _psdk(message: Any, _: Floats | None) -> Floats:
    """Radians, already by REP-103."""
    return np.asarray(Rotation.from_euler("xyz", _vector(message)).as_quat())


def _osdk(message: Any, _: Floats | None) -> Floats:
    """Degrees as DJI counts them. Only the oldest aircraft name a frame, and put the roll first."""
    first, second, heading = _vector(message)
    roll, pitch = (first, second) if message.header.frame_id == "ground_ENU" else (second, first)
    return rotations.to_quaternion(rotations.from_aviation_angles(roll, pitch, heading))


def _mount_status(message: Any, body: Floats | None) -> Floats | None:
    return in_enu(Rotation.from_euler("xyz", _vector(message)).as_quat(), FROM_HEADING, body)


# The best first. MAVROS passes MAVLink's FRD and NED on as they are.
_DRIVERS = (
    _Driver(MAVROS_STATUS, "", lambda x, body: in_enu(xyzw_of(x.q), x.flags, body)),
    _Driver(_VECTOR, r"gimbal_angles$", _psdk),
    _Driver(_VECTOR, r"dji_\w*sdk\w*/gimbal_angle$", _osdk),
    _Driver(_VECTOR, r"mount_control/status$", _mount_status),
    _Driver(
        "geometry_msgs/msg/Quaternion",
        r"mount_control/orientation$",
        lambda x, body: in_enu(xyzw_of(x), FROM_HEADING, body),
    ),
)


def rank_of(topic: Topic) -> int | None:
    """None for a topic that is no known driver's."""
    fits = (x.kind == topic.kind and re.search(x.name, topic.name) for x in _DRIVERS)
    return next((rank for rank, does in enumerate(fits) if does), None)


def looks_like_a_gimbal(topic: Topic) -> bool:
    return bool(_LOOKS_LIKE_ONE.search(topic.name) and not _COMMAND.search(topic.name))


def driver_attitude(
    rank: int, message: Any, recorded: float, body: BodyAttitude | None
) -> GimbalAttitude:
    """Always in the earth's frame. One that is not known still says that there is a gimbal."""
    stamp = (stamp_of(message) if hasattr(message, "header") else 0.0) or recorded
    is_fresh = body and abs(stamp - body.stamp) < _HEADING_FRESH_S
    xyzw = _DRIVERS[rank].read(message, body.xyzw if body and is_fresh else None)
    return GimbalAttitude(stamp, np.zeros(4) if xyzw is None else xyzw)
