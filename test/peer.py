"""An autopilot on loopback that behaves as ArduCopter does, or as PX4's source says that it does.

It obeys, refuses or loses commands, as a test tells it.
"""

import json
import math
import struct
import time
from collections import Counter
from datetime import datetime, timezone

from pymap3d import geodetic2aer
from scipy.spatial.transform import Rotation

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.loopback import LoopbackAutopilot

PX4_MISSION, PX4_HOLD, PX4_POSITION = 0x04040000, 0x03040000, 0x00030000
COPTER_AUTO, COPTER_LOITER = 3, 5
LATITUDE, LONGITUDE = -35.363262, 149.165237
YAW, SET_MODE, REPOSITION, PAUSE_CONTINUE, POINT, FREE = 115, 176, 192, 193, 195, 197
DIGICAM, INTERVAL, PITCH_YAW, CONTROL, PHOTO = 203, 511, 1000, 1001, 2000
ATTITUDE, POSITION, MISSION_CURRENT, GIMBAL = 30, 33, 42, 285
PLACE = LATITUDE + 1e-4, LONGITUDE, 610.0  # It stays here, whatever speed it reports.
COURSE = 90.0
_PARAMETERS = {
    "px4": {"COM_LOW_BAT_ACT": 3, "MNT_MODE_IN": -1, "MNT_DO_STAB": 0},
    "ardupilot": {
        **dict.fromkeys(("MNT1_TYPE", "MNT2_TYPE", "BATT_LOW_MAH", "BATT_FS_CRT_ACT"), 0),
        "BATT_CRT_VOLT": 0,
        "BATT_CRT_MAH": 0,
        "BATT_LOW_VOLT": 10.5,
        "BATT_MONITOR": 4,
        "BATT_FS_LOW_ACT": 2,
    },
}


def feature(number=1, label="flashover", place=(LONGITUDE, LATITUDE, 630.0), **properties):
    now = datetime.fromtimestamp(time.time(), timezone.utc).isoformat()
    return json.dumps(
        {
            "type": "Feature",
            "id": f"D{number}",
            "geometry": place and {"type": "Point", "coordinates": place},
            "properties": {"label": label, "score": 0.87, "first_seen": now, **properties},
        }
    )


def _towards(value, goal, step):
    return value + max(-step, min(step, goal - value))


class Peer(LoopbackAutopilot):
    def __init__(self, url, stack="px4"):
        super().__init__(url, system=42)
        self.is_px4, self.parameters = stack == "px4", dict(_PARAMETERS[stack])
        self.received, self.results, self.is_silent = [], {}, False
        self.losses = Counter()  # How many more of each command are lost on the way.
        self.rates_hz = {POSITION: 10, ATTITUDE: 4, MISSION_CURRENT: 1, GIMBAL: 4}
        self.speed = self.cruise = 3.0
        self.is_paused, self.mission, self.item = False, [], 3
        self.heading = self.wanted_heading = 0.0  # As by a CONDITION_YAW in the mission.
        self.gimbal = self.wanted_gimbal = None  # Pitch, and yaw from the heading.
        self.region = self.controller = None
        self.photos = []  # The speed and the gimbal's angles at each exposure.
        self._due, self._later, self._turned_at = Counter(), [], time.monotonic()
        self.heartbeat.base_mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED
        self.heartbeat.system_status = mavlink.MAV_STATE_ACTIVE
        self.heartbeat.custom_mode = PX4_MISSION if self.is_px4 else COPTER_AUTO
        if not self.is_px4:
            self.heartbeat.autopilot = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA

    @property
    def texts(self):
        return [message.text for message in self.of_type("STATUSTEXT")]

    @property
    def commands(self):
        """All but the requests for streams."""
        return [m for m in self.of_type("COMMAND_LONG", "COMMAND_INT") if m.command != INTERVAL]

    def of_type(self, *kinds):
        return [message for message in self.received if message.get_type() in kinds]

    def send(self, message):
        self.link.send(self.system, message)

    def send_as(self, component, message):
        self.link.write(message.pack(mavlink.MAVLink(None, self.system, component)))

    def set_mode(self, mode):
        if self.is_px4 and self.heartbeat.custom_mode == PX4_MISSION and self.gimbal:
            self._later.append((time.monotonic() + 0.25, self._centre_the_gimbal))
        self.heartbeat.custom_mode, self.is_paused = mode, mode == PX4_HOLD
        self.send(self.heartbeat)

    def add_item(self, command, *parameters, frame=0, place=(0, 0, 0)):
        fields = frame, command, 0, 1, *(*parameters, 0, 0, 0, 0)[:4], *place
        self.mission.append(
            mavlink.MAVLink_mission_item_int_message(0, 0, len(self.mission), *fields)
        )

    def turn(self):
        now = time.monotonic()
        self._move(now - self._turned_at)
        self._turned_at = now
        if self.is_silent:
            self.link.receive(0)  # Lost on the way.
            return
        for entry in [entry for entry in self._later if entry[0] <= now]:
            self._later.remove(entry)
            entry[1]()
        for message in self._streams(round(now * 1000) % 2**32):
            kind = message.get_msgId()
            if self.rates_hz[kind] and now >= self._due[kind]:
                self._due[kind] = max(self._due[kind] + 1 / self.rates_hz[kind], now)
                self.send(message)
        for message in self.poll():
            self.received.append(message)
            if message.get_type().startswith("COMMAND_"):
                self._answer(message)
            else:
                self._read_out(message)

    def _move(self, seconds):
        self.speed = _towards(self.speed, 0 if self.is_paused else self.cruise, 2.5 * seconds)
        self.heading = _towards(self.heading, self.wanted_heading, 60 * seconds)
        if self.gimbal:
            wanted = self.wanted_gimbal = self.wanted_gimbal or self.gimbal
            if self.region:
                azimuth, elevation, _ = geodetic2aer(*self.region, *PLACE)
                wanted = elevation, azimuth - self.heading
            pairs = zip(self.gimbal, wanted, strict=True)
            self.gimbal = tuple(_towards(now, goal, 90 * seconds) for now, goal in pairs)

    def _streams(self, boot_ms):
        place = round(PLACE[0] * 1e7), round(PLACE[1] * 1e7), round(PLACE[2] * 1000), 30_000
        speed = round(100 * self.speed)
        yield mavlink.MAVLink_global_position_int_message(boot_ms, *place, 0, speed, 0, 0)
        turning = float(self.heading != self.wanted_heading)
        yaw = math.radians(self.heading)
        yield mavlink.MAVLink_attitude_message(boot_ms, 0, 0, yaw, 0, 0, turning)
        state = 4 if self.is_paused else 3
        yield mavlink.MAVLink_mission_current_message(self.item, len(self.mission), state, 1)
        if self.gimbal:
            x, y, z, w = Rotation.from_euler("ZY", self.gimbal[::-1], degrees=True).as_quat()
            yield mavlink.MAVLink_gimbal_device_attitude_status_message(
                0, 0, boot_ms, 4 | 8 | 32, [w, x, y, z], 0, 0, 0, 0
            )

    def _read_out(self, request):
        kind = request.get_type()
        if kind == "PARAM_REQUEST_READ" and request.param_id in self.parameters:
            value, form = self.parameters[request.param_id], mavlink.MAV_PARAM_TYPE_REAL32
            if self.is_px4:
                (value,), form = struct.unpack("<f", struct.pack("<i", value)), 6
            name = request.param_id.encode()
            self.send(mavlink.MAVLink_param_value_message(name, value, form, 900, 65535))
        elif kind == "MISSION_REQUEST_LIST":
            self.send(mavlink.MAVLink_mission_count_message(0, 0, len(self.mission)))
        elif kind == "MISSION_REQUEST_INT":
            self.send(self.mission[request.seq])

    def _answer(self, message):
        command = message.command
        if self.losses[command]:
            self.losses[command] -= 1
            return
        result = self.results.get(command, mavlink.MAV_RESULT_ACCEPTED)
        if self.is_px4 and command == PHOTO and message.target_component == 1:
            result = mavlink.MAV_RESULT_UNSUPPORTED
        if command == PITCH_YAW and self.is_px4 and self.controller != message.get_srcComponent():
            result = mavlink.MAV_RESULT_DENIED
        if result is not None:
            self.send(mavlink.MAVLink_command_ack_message(command, result))
        if result == mavlink.MAV_RESULT_ACCEPTED:
            self._obey(message, command)

    def _obey(self, message, command):
        if command == INTERVAL and message.target_component == 1:
            self.rates_hz[round(message.param1)] = 1e6 / message.param2
        elif command in (REPOSITION, SET_MODE):
            self.set_mode(PX4_HOLD if command == REPOSITION else PX4_MISSION)
        elif command == PAUSE_CONTINUE:
            self.is_paused = not message.param1
        elif command == POINT:
            self.region = message.x / 1e7, message.y / 1e7, message.z
        elif command == FREE:
            self._centre_the_gimbal()
            self.wanted_heading = self.wanted_heading if self.is_px4 else COURSE
        elif command == YAW:
            self.wanted_heading = message.param1
        elif command == PITCH_YAW:
            self.wanted_gimbal = message.param1, message.param2
        elif command == CONTROL:
            self.controller = message.get_srcComponent() if message.param1 == -2 else None
        elif command in (PHOTO, DIGICAM):
            self._later.append((time.monotonic() + 0.7, self._expose))

    def _centre_the_gimbal(self):
        self.region, self.wanted_gimbal = None, (0.0, 0.0)

    def _expose(self):
        self.photos.append((self.speed, self.gimbal))
        self.send(mavlink.MAVLink_camera_feedback_message(*[0] * 13))
