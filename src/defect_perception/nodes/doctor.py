"""The pre-flight checks that listen to the running system. They publish nothing."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from statistics import median
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy

from defect_perception.calibration.lens_file import calibration_in
from defect_perception.errors import InputError, UserError
from defect_perception.geometry.camera import Camera
from defect_perception.geometry.lens import FieldOfView, Lens
from defect_perception.geometry.poses import GpsTime, PoseHistory
from defect_perception.nodes.diagnostics import AUTOPILOT_KEY, STATION_KEY
from defect_perception.nodes.network import REACH_KEY
from defect_perception.nodes.network_checks import check_privacy, check_reach, check_shared_memory
from defect_perception.nodes.runtime import ros_context
from defect_perception.nodes.topics import IMAGE_TYPES, READING_TYPES
from defect_perception.obstacles import Obstacle
from defect_perception.pipeline.checks import Check
from defect_perception.records.async_recorder import CLOCK_ERROR_S
from defect_perception.settings import NODE_NAME, NodeSettings
from defect_perception.sources.messages import READINGS, frame_from, stamp_of

_QOS = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
_DISCOVERY_S, _MOST_AGE_S = 1.5, 1.0
_TYPES = IMAGE_TYPES | READING_TYPES
_START_IT = "start onboard.launch.xml, and give its --namespace"
_LOOK_IT_UP = "docs/troubleshooting.md explains each message"


def check_topics(settings: NodeSettings, namespace: str, seconds: float) -> list[Check]:
    with ros_context([]):
        try:
            node = rclpy.create_node("doctor", namespace=namespace)
        except Exception as error:  # rclpy's checks of a name raise their own kinds.
            raise UserError(f"bad namespace: {error}") from error
        try:
            return list(_Listener(node, settings).checks(seconds))
        finally:
            node.destroy_node()


class _Listener:
    def __init__(self, node: Any, settings: NodeSettings) -> None:
        self._node, self._settings = node, settings
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._ages: dict[str, list[float]] = defaultdict(list)
        self._statuses: dict[str, DiagnosticStatus] = {}
        self._frame: Any = None
        self._gps_time: GpsTime | None = None
        self._poses, self._lens = PoseHistory(settings), Lens()
        with suppress(InputError):  # Another check reports that.
            self._lens = Lens(calibration_in(settings))

    def checks(self, seconds: float) -> Iterator[Check]:
        self._node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 20)
        self._spin(_DISCOVERY_S)
        topics = self._topics()
        for role, topic in topics.items():
            self._node.create_subscription(_TYPES[role], topic, partial(self._on, role), _QOS)
        self._spin(seconds)
        if self._settings.stream:
            self._node.create_subscription(
                _TYPES["image/compressed"], "stream/compressed", partial(self._on, "image"), _QOS
            )
            self._spin(seconds)
        yield self._camera(topics, seconds)
        if self._frame:
            yield from self._geometry()
        yield self._clocks()
        yield self._perception()
        yield self._mavlink()
        yield from self._network(topics)

    def _topics(self) -> dict[str, str]:
        """Those of the running node, however they were remapped; or else the plain names."""
        topics = {role: self._node.resolve_topic_name(role) for role in _TYPES}
        namespace = self._node.get_namespace()
        if (NODE_NAME, namespace) in self._node.get_node_names_and_namespaces():
            for topic, kinds in self._node.get_subscriber_names_and_types_by_node(
                NODE_NAME, namespace
            ):
                topics |= {
                    r: topic for r, kind in _TYPES.items() if kinds[0].endswith(f"/{kind.__name__}")
                }
        return topics

    def _spin(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.05)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self._statuses |= {status.name: status for status in message.status}

    def _on(self, role: str, message: Any) -> None:
        self._ages[role].append(time.time() - stamp_of(message))
        reading = READINGS[role][1](message) if role in READINGS else None
        if role in IMAGE_TYPES:
            self._frame = message
        elif isinstance(reading, Camera | FieldOfView):
            self._lens.add(reading)
        elif isinstance(reading, GpsTime):
            self._gps_time = reading
        elif reading:
            self._poses.add(reading)

    def _camera(self, topics: dict[str, str], seconds: float) -> Check:
        names = [topics[role] for role in IMAGE_TYPES]
        offers = [each for name in names for each in self._node.get_publishers_info_by_topic(name)]
        if not self._frame:
            if self._settings.stream:
                return Check(
                    "camera", "FAULT", "no frames of the stream", "see the perception node"
                )
            if offers:
                advice = "start the driver with camera_driver:=, or use its compressed topic"
                return Check("camera", "FAULT", "it has a publisher, but no frame arrives", advice)
            advice = "start the driver, or give the launch file its topic as image:="
            return Check("camera", "FAULT", f"nothing publishes {' or '.join(names)}", advice)
        kinds = {each.qos_profile.reliability for each in offers}
        if (
            self._settings.image_reliability == "reliable"
            and ReliabilityPolicy.BEST_EFFORT in kinds
        ):
            found = "it is best effort, which a reliable subscriber cannot hear"
            return Check("camera", "FAULT", found, "set image_reliability to best_effort")
        rate = max(len(self._ages[role]) for role in IMAGE_TYPES) / seconds
        qos = ", ".join(sorted(kind.name.lower() for kind in kinds)) or "a stream"
        return Check("camera", "ok", f"{rate:.0f} frames a second, {qos}")

    def _geometry(self) -> Iterator[Check]:
        try:
            frame = frame_from(self._frame, "")
        except InputError as error:
            yield Check("camera", "FAULT", str(error), "set the driver to bgr8, NV12 or JPEG")
            return
        if isinstance(camera := self._lens.at(frame.stamp, frame.picture.size), Obstacle):
            advice = "calibrate the camera at this shape, or set calibration_file"
            yield Check("calibration", "FAULT", str(camera), advice)
        else:
            yield Check("calibration", "ok", "{}x{}".format(*camera.size))
        # A moment ago, as the poses after the last frame may not be in.
        if isinstance(pose := self._poses.at(stamp_of(self._frame) - 0.5), Obstacle):
            advice = "wait for a GPS fix; check the MAVLink link, and camera_mount"
            yield Check("poses", "FAULT", str(pose), advice)
        else:
            yield Check("poses", "ok", f"{pose.place.latitude:.5f}, {pose.place.longitude:.5f}")

    def _clocks(self) -> Check:
        ages = {r: median(own) for r, own in self._ages.items() if own and r != "camera_info"}
        if off := {role: age for role, age in ages.items() if abs(age) > _MOST_AGE_S}:
            found = ", ".join(f"{role} is stamped {age:.1f} s ago" for role, age in off.items())
            return Check(
                "clocks", "FAULT", found, "make each driver stamp with this computer's time"
            )
        if not self._gps_time:
            advice = "wait for a fix: without it, a battery swap begins a new inspection"
            return Check("clocks", "warning", "no GPS time", advice)
        error_s = self._gps_time.stamp - self._gps_time.utc
        dated = "; records go by the GPS" if abs(error_s) > CLOCK_ERROR_S else ""
        return Check("clocks", "ok", f"this computer is {error_s:+.1f} s from GPS time{dated}")

    def _status_of(self, name: str) -> tuple[DiagnosticStatus | None, dict[str, str]]:
        status = self._statuses.get(f"{self._node.get_namespace().rstrip('/')}/{name}")
        return status, {each.key: each.value for each in status.values} if status else {}

    def _perception(self) -> Check:
        subject, (status, _) = f"{NODE_NAME} node", self._status_of(NODE_NAME)
        if status is None:
            return Check(subject, "FAULT", "not running", _START_IT)
        is_well, advice = status.level == DiagnosticStatus.OK, _LOOK_IT_UP
        return Check(subject, "ok" if is_well else "FAULT", status.message, advice)

    def _mavlink(self) -> Check:
        """By its link alone. It also reports a silent perception node, which has its own check."""
        subject, (status, values) = "mavlink node", self._status_of("mavlink")
        if status is None:
            return Check(subject, "FAULT", "not running", _START_IT)
        if not (connected := values.get(AUTOPILOT_KEY)):
            advice = "check its url and baud rate, the cable, and the autopilot's port"
            return Check(subject, "FAULT", status.message, advice)
        if status.level == DiagnosticStatus.WARN:
            return Check(subject, "warning", status.message, _LOOK_IT_UP)
        if values.get(STATION_KEY) == "False":
            found = f"{connected}, but no ground station is heard through it"
            advice = "start one; on PX4, set MAV_n_FORWARD on both links"
            return Check(subject, "warning", found, advice)
        return Check(subject, "ok", connected)

    def _network(self, topics: dict[str, str]) -> Iterator[Check]:
        node, names = self._node, [topics[role] for role in IMAGE_TYPES]
        if "fastrtps" in rclpy.get_rmw_implementation_identifier():
            senders = (x for name in names for x in node.get_publishers_info_by_topic(name))
            receivers = (x for name in names for x in node.get_subscriptions_info_by_topic(name))
            if check := check_shared_memory(
                (bytes(x.endpoint_gid) for x in senders),
                (bytes(x.endpoint_gid) for x in receivers if x.node_name == NODE_NAME),
            ):
                yield check
        if REACH_KEY in (values := self._status_of("mavlink")[1] | self._status_of(NODE_NAME)[1]):
            yield check_reach(values)
        yield check_privacy(node.context.get_domain_id())
