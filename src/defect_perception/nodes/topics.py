"""What the nodes agree on: types, QoS and the names of frames."""

from geometry_msgs.msg import QuaternionStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix

IMAGE_TYPES = {"image": Image, "image/compressed": CompressedImage}
POSE_TYPES = {"fix": NavSatFix, "imu": Imu, "gimbal": QuaternionStamped}
READING_TYPES = {"camera_info": CameraInfo, **POSE_TYPES}

ALERTS_QOS = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def frame_name(node: Node, name: str) -> str:
    """All aircraft share /tf, so a frame's name begins with its node's namespace."""
    return f"{node.get_namespace()}/{name}".lstrip("/")
