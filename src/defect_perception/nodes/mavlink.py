"""The mavlink node: alerts to the pilot, and poses from the autopilot."""

import threading
import time
import traceback
from contextlib import suppress

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from pydantic import ValidationError
from std_msgs.msg import String

from defect_perception.autopilot.bridge import LONGEST_CLOSE_S, Bridge
from defect_perception.autopilot.notice import Notice
from defect_perception.errors import InputError
from defect_perception.nodes.diagnostics import AUTOPILOT_KEY, STATION_KEY, Diagnostics, values_from
from defect_perception.nodes.messages import reading_message
from defect_perception.nodes.network import Network
from defect_perception.nodes.onboard_alerts import OnboardAlerts
from defect_perception.nodes.parameters import declare_settings
from defect_perception.nodes.runtime import InspectionNode, run_node, steady_timer
from defect_perception.nodes.topics import ALERTS_QOS, TELEMETRY_TYPES, frame_name
from defect_perception.pipeline.status import CONDITION_KEY, InspectionStatus
from defect_perception.settings import MavlinkSettings

_NO_GIMBAL_ATTITUDE = "a gimbal is heard of, but not its attitude: on PX4, let its port forward"
_NO_LOOKS = "no closer looks, as the process that tells the aircraft's own alerts has ended"


class MavlinkNode(InspectionNode):
    def __init__(self, network: Network) -> None:
        super().__init__("mavlink", network)
        settings = declare_settings(self, MavlinkSettings)
        self._bridge = Bridge(settings, lambda: self.get_clock().now().nanoseconds * 1e-9)
        self._diagnostics = Diagnostics(self, self._bridge.link.url)
        topics = TELEMETRY_TYPES.keys() - ({"fix", "imu"} if settings.beside_mavros else set())
        self._poses = {
            topic: self.create_publisher(TELEMETRY_TYPES[topic], topic, 50) for topic in topics
        }
        self._check_for_replay()
        self._onboard = None
        if settings.closer_look and not network.is_private:
            self._onboard = OnboardAlerts(self.resolve_topic_name("alerts"), self._submit)
        self.create_subscription(String, "alerts", self._on_alert, ALERTS_QOS)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        steady_timer(self, self._report)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def destroy_node(self) -> None:
        self._stop.set()
        self._thread.join(LONGEST_CLOSE_S + 0.5)  # It may be stuck calling a host that is gone.
        if self._onboard:
            self._onboard.close()
        super().destroy_node()

    def _check_for_replay(self) -> None:
        self._bridge.is_replay = bool(self.get_parameter("use_sim_time").value)
        self._bridge.may_command = not (self._bridge.is_replay or self.count_publishers("/clock"))

    def _on_alert(self, message: String) -> None:
        self._submit(message.data, is_from_aircraft=self.network.is_private)

    def _submit(self, feature: str, is_from_aircraft: bool = True) -> None:
        self._check_for_replay()
        try:
            self._bridge.submit(Notice.parse(feature), is_from_aircraft)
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
        connected = "" if bridge.problem else f"connected to system {bridge.vehicle.system}"
        faults = [
            bridge.pilot_status.silence(time.monotonic()),
            "" if connected else bridge.problem,
        ]
        warnings = [
            _NO_GIMBAL_ATTITUDE if connected and bridge.misses_a_gimbal else "",
            _NO_LOOKS if self._onboard and self._onboard.has_ended else "",
        ]
        level = DiagnosticStatus.WARN if any(warnings) else DiagnosticStatus.OK
        level = DiagnosticStatus.ERROR if any(faults) else level
        text = "; ".join(filter(None, (*faults, connected, *warnings)))
        values = {
            "texts_waiting": str(len(bridge.texts)),
            AUTOPILOT_KEY: connected,
            STATION_KEY: str(bridge.texts.has_heard_a_station),
            **self.network.figures,
        }
        if self._diagnostics.publish(level, text, values):
            self.get_logger().info(text)


if __name__ == "__main__":
    run_node(MavlinkNode)
