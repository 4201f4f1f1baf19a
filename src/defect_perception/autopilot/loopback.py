"""An autopilot on loopback that only beats its heart and listens, for the demo."""

import math
import socket
import time
from typing import Any

from defect_perception.autopilot.link import Link, mavlink


def free_port() -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class LoopbackAutopilot:
    def __init__(self, url: str, system: int = 1) -> None:
        self.system = system
        self.link = Link(url, mavlink.MAV_COMP_ID_AUTOPILOT1)
        self.heartbeat = mavlink.MAVLink_heartbeat_message(
            mavlink.MAV_TYPE_QUADROTOR,
            mavlink.MAV_AUTOPILOT_PX4,
            0,
            0,
            mavlink.MAV_STATE_STANDBY,
            3,
        )
        self._beat_at = -math.inf

    def poll(self, timeout_s: float = 0.0) -> list[Any]:
        """The messages received. Call it often, so that the heartbeats go out."""
        messages = self.link.receive(timeout_s)
        if time.monotonic() - self._beat_at >= 0.5:
            self._beat_at = time.monotonic()
            self.link.send(self.system, self.heartbeat)
        return messages
