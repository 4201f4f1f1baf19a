"""An autopilot on loopback that obeys, refuses or ignores commands, as a test tells it."""

import json
import time
from datetime import datetime, timezone

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.loopback import LoopbackAutopilot

PX4_MISSION, PX4_HOLD, PX4_POSITION = 0x04040000, 0x03040000, 0x00030000
COPTER_AUTO, COPTER_LOITER = 3, 5
LATITUDE, LONGITUDE = -35.363262, 149.165237


def feature(number=1, label="flashover", place=(LONGITUDE, LATITUDE, 630.0), **properties):
    now = datetime.now(timezone.utc).isoformat()
    return json.dumps(
        {
            "type": "Feature",
            "id": f"D{number}",
            "geometry": place and {"type": "Point", "coordinates": place},
            "properties": {"label": label, "score": 0.87, "first_seen": now, **properties},
        }
    )


class Peer(LoopbackAutopilot):
    def __init__(self, url, stack="px4"):
        super().__init__(url, system=42)
        self.received, self.results, self.is_silent = [], {}, False
        self.speed_cm_s = 300
        self.heartbeat.base_mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED
        self.heartbeat.system_status = mavlink.MAV_STATE_ACTIVE
        self.heartbeat.custom_mode = PX4_MISSION if stack == "px4" else COPTER_AUTO
        if stack != "px4":
            self.heartbeat.autopilot = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA

    @property
    def texts(self):
        return [message.text for message in self.received if message.get_type() == "STATUSTEXT"]

    @property
    def commands(self):
        """All but the requests for streams."""
        every = (m for m in self.received if m.get_type() in ("COMMAND_LONG", "COMMAND_INT"))
        return [m for m in every if m.command != mavlink.MAV_CMD_SET_MESSAGE_INTERVAL]

    def send(self, message):
        self.link.send(self.system, message)

    def set_mode(self, mode):
        self.heartbeat.custom_mode = mode
        self.send(self.heartbeat)

    def turn(self):
        if self.is_silent:
            self.link.receive(0)  # Lost on the way.
            return
        place = round(LATITUDE * 1e7) + 1000, round(LONGITUDE * 1e7), 610_000
        boot_ms = round(time.monotonic() * 1000) % 2**32
        self.send(
            mavlink.MAVLink_global_position_int_message(
                boot_ms, *place, 0, self.speed_cm_s, 0, 0, 0
            )
        )
        for message in self.poll():
            self.received.append(message)
            if message.get_type().startswith("COMMAND_"):
                self._obey(message)

    def _obey(self, message):
        result = self.results.get(message.command, mavlink.MAV_RESULT_ACCEPTED)
        if result is not None:
            self.send(mavlink.MAVLink_command_ack_message(message.command, result))
        if result == mavlink.MAV_RESULT_ACCEPTED and message.command in (192, 193):
            self.speed_cm_s = 0
        modes = {mavlink.MAV_CMD_DO_REPOSITION: PX4_HOLD, mavlink.MAV_CMD_DO_SET_MODE: PX4_MISSION}
        if result == mavlink.MAV_RESULT_ACCEPTED and message.command in modes:
            self.set_mode(modes[message.command])
