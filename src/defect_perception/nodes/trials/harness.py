"""Starts our nodes in their own processes, and plays their camera, aircraft and listener."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from defect_perception.errors import UserError
from defect_perception.nodes.network import without_other_hosts
from defect_perception.nodes.runtime import ros_context
from defect_perception.nodes.topics import ALERTS_QOS, IMAGE_TYPES, READING_TYPES

START_TIMEOUT_S = 1200.0  # A first start may build an engine.
_SETTLE_S = 0.3


class Harness:
    """Has a namespace of its own, so that it never meets an aircraft's nodes."""

    def __init__(self) -> None:
        self.namespace = f"/trial_{uuid.uuid4().hex[:8]}"
        self.node = rclpy.create_node("harness", namespace=self.namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._processes: list[subprocess.Popen[bytes]] = []
        self.publishers = {
            topic: self.node.create_publisher(kind, topic, 2 if topic in IMAGE_TYPES else 100)
            for topic, kind in (IMAGE_TYPES | READING_TYPES).items()
        }
        self.answers: list[tuple[float, Detection2DArray]] = []  # With the time of arrival.
        self.alerts: list[dict[str, Any]] = []
        self.node.create_subscription(
            Detection2DArray, "detections", lambda m: self.answers.append((time.time(), m)), 10
        )
        self.node.create_subscription(
            String, "alerts", lambda m: self.alerts.append(json.loads(m.data)), ALERTS_QOS
        )

    @property
    def active_alerts(self) -> list[dict[str, Any]]:
        latest = {feature["id"]: feature for feature in self.alerts}
        return [each for each in latest.values() if each["properties"]["status"] == "active"]

    def start(
        self, node: str, parameters: Mapping[str, Any], log: Any = None
    ) -> "subprocess.Popen[bytes]":
        """`log` is a file for the node's output. Without it, only warnings are shown."""
        return self.run([sys.executable, "-m", f"defect_perception.nodes.{node}"], parameters, log)

    def run(
        self, program: Sequence[str], parameters: Mapping[str, Any], log: Any = None
    ) -> "subprocess.Popen[bytes]":
        command = [*program, "--ros-args"]
        command += ["-r", f"__ns:={self.namespace}", "-r", "/clock:=clock"]
        command += ["--log-level", "info" if log else "warn"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        self._processes.append(subprocess.Popen(command, stdout=log, stderr=log))
        return self._processes[-1]

    def start_perception(
        self, parameters: Mapping[str, Any], log: Any = None
    ) -> "subprocess.Popen[bytes]":
        """Returns once the node can be reached."""
        before = self._listeners()
        process = self.start("perception", parameters, log)
        if not self.wait(START_TIMEOUT_S, lambda: self._listeners() - before and self._is_heard()):
            raise UserError("the perception node started, but DDS cannot reach it")
        self.wait(
            _SETTLE_S, lambda: all(p.get_subscription_count() for p in self.publishers.values())
        )
        self.wait(_SETTLE_S)  # The node discovers us a moment after we discover it.
        return process

    def stop(self, process: "subprocess.Popen[bytes]") -> None:
        """Ends a node cleanly, and hears its last words."""
        self._processes.remove(process)
        process.terminate()
        self.wait(START_TIMEOUT_S, lambda: process.poll() is not None)
        self.wait(_SETTLE_S)

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Receives messages for this long, or until the condition holds; says whether it does."""
        deadline = time.monotonic() + seconds
        while not (holds := bool(until())) and (left := deadline - time.monotonic()) > 0:
            for process in self._processes:
                if process.poll() is not None:
                    raise UserError(f"a node ended with status {process.returncode}")
            self._executor.spin_once(timeout_sec=min(left, 0.05))
        return holds

    def close(self) -> None:
        with ExitStack() as ending:
            for process in self._processes:
                ending.enter_context(process).terminate()
        self.node.destroy_node()

    def _listeners(self) -> set[bytes]:
        """By identity, since a killed node lingers in the graph."""
        topic = self.node.resolve_topic_name("fix")
        return {
            bytes(each.endpoint_gid) for each in self.node.get_subscriptions_info_by_topic(topic)
        }

    def _is_heard(self) -> bool:
        counts = {name: each.get_subscription_count() for name, each in self.publishers.items()}
        heard = all(count for name, count in counts.items() if name in READING_TYPES)
        topics = map(self.node.resolve_topic_name, ("detections", "alerts"))
        return heard and all(map(self.node.count_publishers, topics))


@contextmanager
def local_harness() -> Iterator[Harness]:
    """Starts ROS, confined to this machine, with one harness."""
    for name in os.environ.keys() - without_other_hosts(os.environ).keys():
        del os.environ[name]
    with ros_context([]):
        harness = Harness()
        try:
            yield harness
        finally:
            harness.close()
