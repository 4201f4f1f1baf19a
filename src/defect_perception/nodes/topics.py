"""What the nodes agree on: types, QoS and the names of frames."""

from geometry_msgs.msg import QuaternionStamped, Vector3Stamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix, TimeReference

IMAGE_TYPES = {"image": Image, "image/compressed": CompressedImage}
TELEMETRY_TYPES = {
    "fix": NavSatFix,
    "imu": Imu,
    "gimbal": QuaternionStamped,
    "field_of_view": Vector3Stamped,
    "time_reference": TimeReference,
}
READING_TYPES = {"camera_info": CameraInfo, **TELEMETRY_TYPES}

ALERTS_QOS = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def frame_name(node: Node, name: str) -> str:
    """All aircraft share /tf, so a frame's name begins with its node's namespace."""
    return f"{node.get_namespace()}/{name}".lstrip("/")
