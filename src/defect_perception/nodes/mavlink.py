"""The mavlink node: alerts to the pilot, and poses from the autopilot."""

import threading
import time
import traceback
from contextlib import suppress

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from pydantic import ValidationError
from rclpy.node import Node
from std_msgs.msg import String

from defect_perception.autopilot.bridge import Bridge
from defect_perception.autopilot.notice import Notice
from defect_perception.errors import InputError
from defect_perception.nodes.diagnostics import Diagnostics, values_from
from defect_perception.nodes.messages import reading_message
from defect_perception.nodes.parameters import declare_settings
from defect_perception.nodes.runtime import run_node, steady_timer
from defect_perception.nodes.topics import ALERTS_QOS, TELEMETRY_TYPES, frame_name
from defect_perception.pipeline.status import CONDITION_KEY, InspectionStatus
from defect_perception.settings import MavlinkSettings


class MavlinkNode(Node):
    def __init__(self) -> None:
        super().__init__("mavlink")
        settings = declare_settings(self, MavlinkSettings)
        self._bridge = Bridge(settings, lambda: self.get_clock().now().nanoseconds * 1e-9)
        self._diagnostics = Diagnostics(self, settings.url)
        topics = TELEMETRY_TYPES.keys() - ({"fix", "imu"} if settings.beside_mavros else set())
        self._poses = {
            topic: self.create_publisher(TELEMETRY_TYPES[topic], topic, 50) for topic in topics
        }
        self._check_for_replay()
        self.create_subscription(String, "alerts", self._on_alert, ALERTS_QOS)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        steady_timer(self, self._report)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def destroy_node(self) -> None:
        self._stop.set()
        self._thread.join(timeout=4.0)  # It may be stuck connecting to a host that is gone.
        super().destroy_node()

    def _check_for_replay(self) -> None:
        self._bridge.is_replay = bool(self.get_parameter("use_sim_time").value)
        self._bridge.may_command = not (self._bridge.is_replay or self.count_publishers("/clock"))

    def _on_alert(self, message: String) -> None:
        self._check_for_replay()
        try:
            self._bridge.submit(Notice.parse(message.data))
        except InputError as error:
            self.get_logger().error(str(error), throttle_duration_sec=10)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if text := values_from(message, self.get_namespace()).get(CONDITION_KEY):
            with suppress(ValidationError):  # Another node may use the same key.
                self._bridge.pilot_status.hear(
                    InspectionStatus.model_validate_json(text), time.monotonic()
                )

    def _work(self) -> None:
        frame_id = frame_name(self, "base_link")
        while not self._stop.is_set():
            try:
                for reading in self._bridge.poll():
                    topic, message = reading_message(reading, frame_id)
                    self._poses[topic].publish(message)
            except Exception:  # One odd message must not silence the alerts.
                self.get_logger().error(traceback.format_exc(), throttle_duration_sec=10)
                self._stop.wait(0.05)
        self._bridge.close()

    def _report(self) -> None:
        self._check_for_replay()
        bridge = self._bridge
        level, text = DiagnosticStatus.OK, f"connected to system {bridge.vehicle.system}"
        if not bridge.vehicle.is_heard(time.monotonic()):
            level = DiagnosticStatus.ERROR
            text = bridge.link.problem or f"no heartbeat from an autopilot on {bridge.link.url}"
        if silence := bridge.pilot_status.silence(time.monotonic()):
            level, text = DiagnosticStatus.ERROR, f"{silence}; {text}"
        values = {"texts_waiting": len(bridge.texts), "station": bridge.texts.has_heard_a_station}
        if self._diagnostics.publish(level, text, {name: str(x) for name, x in values.items()}):
            self.get_logger().info(text)


if __name__ == "__main__":
    run_node(MavlinkNode)
