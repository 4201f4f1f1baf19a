"""The autopilot, as its heartbeats describe it."""

import math
from typing import Any

from defect_perception.autopilot.link import mavlink

SILENCE_S = 2.5  # Heartbeats come once a second, so this is two lost in a row.
# Some of these claim to be a generic autopilot.
_NOT_AIRCRAFT = {
    mavlink.MAV_TYPE_GCS,
    mavlink.MAV_TYPE_GIMBAL,
    mavlink.MAV_TYPE_ADSB,
    mavlink.MAV_TYPE_CAMERA,
    mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
    mavlink.MAV_TYPE_ANTENNA_TRACKER,
}


class Vehicle:
    def __init__(self, system: int) -> None:
        self.system = system  # 0 until the first autopilot is heard.
        self.component = 0
        self.camera_component = 0
        self.heartbeat: Any = None
        self.heard_at = -math.inf
        self.speed = 0.0  # m/s

    def sent(self, message: Any) -> bool:
        return (message.get_srcSystem(), message.get_srcComponent()) == (
            self.system,
            self.component,
        )

    def is_source_of(self, message: Any) -> bool:
        """Its gimbal and its camera may speak for themselves."""
        is_payload = message.get_type().startswith(("GIMBAL", "CAMERA"))
        return self.sent(message) or (is_payload and message.get_srcSystem() == self.system)

    def is_heard(self, now: float) -> bool:
        return now - self.heard_at < SILENCE_S

    def on_heartbeat(self, message: Any, now: float) -> None:
        """Ground stations, gimbals and other aircraft have heartbeats too."""
        if self.system not in (0, message.get_srcSystem()):
            return
        is_autopilot = message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
        if is_autopilot and message.type not in _NOT_AIRCRAFT and not self.component:
            self.system, self.component = message.get_srcSystem(), message.get_srcComponent()
        if self.sent(message):
            self.heartbeat, self.heard_at = message, now
        elif self.system and message.type == mavlink.MAV_TYPE_CAMERA:
            self.camera_component = message.get_srcComponent()

    def command(self, command: int, *parameters: float, component: int = 0) -> Any:
        padded = (*parameters, *[0.0] * (7 - len(parameters)))
        target = self.system, component or self.component
        return mavlink.MAVLink_command_long_message(*target, command, 0, *padded)
