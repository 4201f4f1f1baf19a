"""A node's entry on /diagnostics."""

from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

AUTOPILOT_KEY, STATION_KEY = "autopilot", "station"  # What the mavlink node hears.


def values_from(message: DiagnosticArray, namespace: str) -> dict[str, str]:
    """Of the nodes of one aircraft."""
    ours = (s for s in message.status if s.name.rpartition("/")[0] == namespace.rstrip("/"))
    return {entry.key: entry.value for status in ours for entry in status.values}


class Diagnostics:
    def __init__(self, node: Node, hardware: str = "") -> None:
        self._node, self.hardware = node, hardware
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._text = ""

    def publish(self, level: bytes, text: str, values: Mapping[str, str]) -> bool:
        """Says whether the text has changed."""
        status = DiagnosticStatus(
            level=level,
            name=self._node.get_fully_qualified_name(),
            message=text,
            hardware_id=self.hardware,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
        before, self._text = self._text, text
        return text != before
