"""Starts a perception node in its own process, and plays its camera, aircraft and listener."""

import json
import os
import subprocess
import sys
import time
import uuid
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from defect_perception.errors import UserError
from defect_perception.frame import Pixels
from defect_perception.nodes.outputs import ALERTS_QOS
from defect_perception.nodes.perception import READING_TYPES
from defect_perception.nodes.runtime import ros_context

_START_TIMEOUT_S = 1200.0  # A first start may build an engine.
_SETTLE_S = 0.3


class Harness:
    def __init__(self, namespace: str, process: "subprocess.Popen[bytes]") -> None:
        self.process = process
        self.node = rclpy.create_node("harness", namespace=namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        kinds = {"image": Image, "image/compressed": CompressedImage, **READING_TYPES}
        self.publishers = {
            topic: self.node.create_publisher(kind, topic, 2 if "image" in topic else 50)
            for topic, kind in kinds.items()
        }
        self.answers: list[tuple[float, Detection2DArray]] = []  # With the time of arrival.
        self.alerts: list[dict[str, Any]] = []
        self.node.create_subscription(
            Detection2DArray, "detections", lambda m: self.answers.append((time.time(), m)), 10
        )
        self.node.create_subscription(
            String, "alerts", lambda m: self.alerts.append(json.loads(m.data)), ALERTS_QOS
        )

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Receives messages for this long, or until the condition holds; says whether it does."""
        deadline = time.monotonic() + seconds
        while not until() and (left := deadline - time.monotonic()) > 0:
            if self.process.poll() is not None:
                raise UserError(f"the perception node ended with status {self.process.returncode}")
            self._executor.spin_once(timeout_sec=min(left, 0.1))
        return bool(until())

    def is_connected(self) -> bool:
        heard = all(publisher.get_subscription_count() for publisher in self.publishers.values())
        topics = map(self.node.resolve_topic_name, ("detections", "alerts"))
        return heard and all(map(self.node.count_publishers, topics))


@contextmanager
def running_node(parameters: Mapping[str, Any], log: Any = None) -> Iterator[Harness]:
    """A node in a namespace of its own, which stays on this machine. `log` takes its output."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    namespace = f"/trial_{uuid.uuid4().hex[:8]}"
    command = [sys.executable, "-m", "defect_perception.nodes.perception", "--ros-args"]
    command += ["-r", f"__ns:={namespace}", "--log-level", "info" if log else "warn"]
    for name, value in parameters.items():
        command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    with ros_context([]), subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            harness = Harness(namespace, process)
            if not harness.wait(_START_TIMEOUT_S, harness.is_connected):
                raise UserError("the perception node started, but DDS cannot reach it")
            harness.wait(_SETTLE_S)  # The node discovers us a moment after we discover it.
            yield harness
            harness.node.destroy_node()
        finally:
            process.terminate()


def time_message(stamp: float) -> Time:
    seconds, nanoseconds = divmod(round(stamp * 1e9), 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def image_message(pixels: Pixels) -> Image:
    height, width, _ = pixels.shape
    # On Humble, anything but an array.array is checked byte by byte.
    data = array("B", pixels.tobytes())
    return Image(width=width, height=height, step=3 * width, encoding="bgr8", data=data)


def compressed_message(jpeg: bytes) -> CompressedImage:
    return CompressedImage(format="jpeg", data=array("B", jpeg))
