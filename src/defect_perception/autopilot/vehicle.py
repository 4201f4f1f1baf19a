"""The autopilot and its payload, as their messages describe them."""

import math
import struct
from typing import Any

from defect_perception.autopilot.link import mavlink

SILENCE_S = 2.5  # Heartbeats come once a second, so this is two lost in a row.
_MOVING_M_S, _RESTING_M_S, _RESTING_TURN = 0.7, 0.4, math.radians(5)
_FRESH_S = 1.5
# Some of these claim to be a generic autopilot.
_NOT_AIRCRAFT = {
    mavlink.MAV_TYPE_GCS,
    mavlink.MAV_TYPE_GIMBAL,
    mavlink.MAV_TYPE_ADSB,
    mavlink.MAV_TYPE_CAMERA,
    mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
    mavlink.MAV_TYPE_ANTENNA_TRACKER,
}
_FROM_PAYLOAD = ("GIMBAL", "CAMERA", "MOUNT")


class Vehicle:
    def __init__(self, system: int) -> None:
        self.system = system  # 0 until the first autopilot is heard.
        self.component = 0
        self.cameras: set[int] = set()  # This and the next: components with a heartbeat.
        self.gimbals: set[int] = set()
        self.parameters: dict[str, float] = {}
        self._latest: dict[str, tuple[Any, float]] = {}  # The autopilot's, with their arrival.

    @property
    def heartbeat(self) -> Any:
        return self.latest("HEARTBEAT")

    @property
    def is_px4(self) -> bool:
        return bool(self.heartbeat and self.heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4)

    @property
    def is_ardupilot(self) -> bool:
        kind = self.heartbeat and self.heartbeat.autopilot
        return bool(kind == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA)

    @property
    def mission_item(self) -> int | None:
        return int(current.seq) if (current := self.latest("MISSION_CURRENT")) else None

    @property
    def mission_state(self) -> int:
        return int(current.mission_state) if (current := self.latest("MISSION_CURRENT")) else 0

    @property
    def heading_deg(self) -> float | None:
        return math.degrees(attitude.yaw) % 360 if (attitude := self.latest("ATTITUDE")) else None

    def latest(self, kind: str) -> Any:
        return self._latest.get(kind, (None,))[0]

    def heard_at(self, kind: str = "HEARTBEAT") -> float:
        return self._latest.get(kind, (None, -math.inf))[1]

    def is_heard(self, now: float) -> bool:
        return now - self.heard_at() < SILENCE_S

    def is_moving(self, now: float) -> bool:
        return self._speed(now) > _MOVING_M_S

    def is_at_rest(self, now: float) -> bool:
        attitude = self.latest("ATTITUDE")
        is_turning = attitude and abs(attitude.yawspeed) > _RESTING_TURN
        return self._speed(now) < _RESTING_M_S and not is_turning

    def sent(self, message: Any) -> bool:
        return (message.get_srcSystem(), message.get_srcComponent()) == (
            self.system,
            self.component,
        )

    def is_source_of(self, message: Any) -> bool:
        """Its gimbal and its camera may speak for themselves."""
        is_payload = message.get_type().startswith(_FROM_PAYLOAD)
        return self.sent(message) or (is_payload and message.get_srcSystem() == self.system)

    def on_message(self, message: Any, now: float) -> None:
        if message.get_type() == "HEARTBEAT":
            self._on_heartbeat(message)
        if self.sent(message):
            self._latest[message.get_type()] = message, now
            if message.get_type() == "PARAM_VALUE":
                self.parameters[message.param_id] = self._value_of(message)

    def command(self, command: int, *parameters: float, component: int = 0) -> Any:
        padded = (*parameters, *[0.0] * (7 - len(parameters)))
        target = self.system, component or self.component
        return mavlink.MAVLink_command_long_message(*target, command, 0, *padded)

    def _on_heartbeat(self, message: Any) -> None:
        """Ground stations, gimbals and other aircraft have heartbeats too."""
        if self.system not in (0, message.get_srcSystem()):
            return
        is_autopilot = message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
        if is_autopilot and message.type not in _NOT_AIRCRAFT and not self.component:
            self.system, self.component = message.get_srcSystem(), message.get_srcComponent()
        if self.system and message.type == mavlink.MAV_TYPE_CAMERA:
            self.cameras.add(message.get_srcComponent())
        if self.system and message.type == mavlink.MAV_TYPE_GIMBAL:
            self.gimbals.add(message.get_srcComponent())

    def _speed(self, now: float) -> float:
        """NaN if it is not known, which is neither moving nor at rest."""
        if now - self.heard_at("GLOBAL_POSITION_INT") > _FRESH_S:
            return math.nan
        position = self.latest("GLOBAL_POSITION_INT")
        return math.hypot(position.vx, position.vy, position.vz) / 100

    def _value_of(self, message: Any) -> float:
        """PX4 puts an integer's bytes into the float. ArduPilot converts it."""
        if self.is_px4 and message.param_type == mavlink.MAV_PARAM_TYPE_INT32:
            return float(struct.unpack("<i", struct.pack("<f", message.param_value))[0])
        return float(message.param_value)
