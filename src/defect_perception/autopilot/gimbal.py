"""Which gimbal carries the camera, whether there is one, and what its angles count from."""

import math
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.geometry import rotations

_YAW_LOCK, _YAW_FROM_HEADING, _YAW_FROM_NORTH = 16, 32, 64
_STOWED = mavlink.GIMBAL_DEVICE_FLAGS_RETRACT | mavlink.GIMBAL_DEVICE_FLAGS_NEUTRAL
_ARDUPILOT_MOUNTS, _ARDUPILOT_SERVOS = ("MNT1_TYPE", "MNT2_TYPE"), 1
_PX4_INPUT, _PX4_STABILISING, _PX4_ALL_AXES = "MNT_MODE_IN", "MNT_DO_STAB", 1
_BODY_FRESH_S = 0.3
_STEEP = math.cos(math.radians(85))


class Reference(Enum):
    NORTH = "north"
    HEADING = "heading"  # Roll and pitch count from the horizon, as with north.
    BODY = "body"


class GimbalAngles(NamedTuple):
    """Degrees, as MAVLink counts them: up from the horizon, and clockwise."""

    pitch: float
    from_north: float
    command: tuple[float, float, int]  # The pitch, yaw and flags that would point it so.


class Gimbal:
    def __init__(self, vehicle: Vehicle, yaw_setting: str, wanted_id: int) -> None:
        self.angles: GimbalAngles | None = None
        self.heard_at = -math.inf  # When it last gave an attitude that we could use.
        self._vehicle, self._yaw_setting, self._wanted_id = vehicle, yaw_setting, wanted_id
        self._ids: set[int] = set()
        self._is_mentioned = False
        self._body = np.eye(3), -math.inf  # FRD to NED, and when it arrived.

    @property
    def parameter_names(self) -> tuple[str, ...]:
        if self._vehicle.is_px4:
            return _PX4_INPUT, _PX4_STABILISING
        return _ARDUPILOT_MOUNTS if self._vehicle.is_ardupilot else ()

    @property
    def is_heard_of(self) -> bool:
        parameters = self._vehicle.parameters
        is_set_up = parameters.get(_PX4_INPUT, -1) >= 0 or any(
            map(parameters.get, _ARDUPILOT_MOUNTS)
        )
        return bool(is_set_up or self._is_mentioned or self._vehicle.gimbals or self._wanted_id)

    @property
    def id(self) -> int:
        """As MAVLink numbers them: 1 to 6 on the autopilot, and otherwise by component."""
        return self._wanted_id or min(self._ids | self._vehicle.gimbals, default=0)

    def on_body(self, frd_to_ned: Floats, arrival: float) -> None:
        self._body = frd_to_ned, arrival

    def read(self, message: Any, arrival: float) -> Floats | None:
        """Takes any message of a gimbal. Returns its FRD in NED, if the message gives that."""
        self._is_mentioned = True
        if message.get_type() != "GIMBAL_DEVICE_ATTITUDE_STATUS":
            return None
        is_relayed = self._vehicle.sent(message)
        own_id = (message.gimbal_device_id or 1) if is_relayed else message.get_srcComponent()
        self._ids.add(own_id)
        (w, x, y, z), flags = message.q, message.flags
        if own_id != self.id or not abs(w * w + x * x + y * y + z * z - 1) < 0.1:
            return None
        if (
            is_relayed
            and self._vehicle.is_px4
            and not flags & (_YAW_FROM_HEADING | _YAW_FROM_NORTH)
        ):
            flags = 0  # For a gimbal on its outputs, PX4 sets the same flags whatever it does.
        body, body_at = self._body
        reference = self._reference(flags, own_id if is_relayed else 0)
        if not reference or (reference != Reference.NORTH and arrival - body_at > _BODY_FRESH_S):
            return None
        own = rotations.from_quaternion(np.array([x, y, z, w]))
        base = {Reference.BODY: body, Reference.HEADING: rotations.yaw_only(body)}
        turn: Floats = base.get(reference, np.eye(3)) @ own
        command = self._command(own, reference, flags & (_STOWED | _YAW_LOCK))
        self.angles, self.heard_at = GimbalAngles(*_pitch_and_yaw(turn), command), arrival
        return turn

    def _command(self, own: Floats, reference: Reference, flags: int) -> tuple[float, float, int]:
        body = self._body[0]
        (pitch, yaw), (lean, heading) = _pitch_and_yaw(own), _pitch_and_yaw(body)
        if reference == Reference.BODY:
            # The autopilot levels servos by subtracting its lean, which is rough. We undo that.
            roll = math.degrees(math.atan2(body[2, 1], body[2, 2]))
            pan = math.radians(yaw) if self._vehicle.is_ardupilot else 0.0
            pitch += lean * math.cos(pan) - roll * math.sin(pan)
        yaw += heading * (bool(flags & _YAW_LOCK) - (reference == Reference.NORTH))
        return pitch, wrapped(yaw), flags

    def _reference(self, flags: int, output: int) -> Reference | None:
        """The frame bits decide. Only without them does the lock bit; both at once are invalid."""
        if self._yaw_setting != "auto":
            return Reference(self._yaw_setting)
        # Where the autopilot levels the camera with servos, it reports the servos' angles.
        parameters = self._vehicle.parameters
        if parameters.get(f"MNT{output}_TYPE") == _ARDUPILOT_SERVOS:
            return Reference.BODY
        if output and not flags and parameters.get(_PX4_STABILISING) == _PX4_ALL_AXES:
            return Reference.BODY
        return {
            0: Reference.NORTH if flags & _YAW_LOCK else Reference.HEADING,
            _YAW_FROM_HEADING: Reference.HEADING,
            _YAW_FROM_NORTH: Reference.NORTH,
        }.get(flags & (_YAW_FROM_HEADING | _YAW_FROM_NORTH))


def wrapped(degrees: float) -> float:
    return (degrees + 180) % 360 - 180


def _pitch_and_yaw(frd_to_ned: Floats) -> tuple[float, float]:
    """A camera that looks straight down shows its yaw only by its right-hand axis."""
    (north, east, down), right = frd_to_ned.T[:2].tolist()
    level = math.hypot(north, east)
    yaw = math.atan2(east, north) if level > _STEEP else math.atan2(-right[0], right[1])
    return math.degrees(math.atan2(-down, level)), math.degrees(yaw)
