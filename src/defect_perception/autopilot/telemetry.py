"""From MAVLink's poses to ours: NED to ENU, FRD to FLU, sea level to the ellipsoid."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from defect_perception.autopilot.link import mavlink
from defect_perception.clocks import BootClock
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.lens import FieldOfView
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, GpsTime, is_on_earth
from defect_perception.geometry.readings import Telemetered

# Message: the rate to ask for, in Hz.
STREAMS = {
    mavlink.MAVLINK_MSG_ID_ATTITUDE: 30,
    mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS: 20,
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: 10,
    mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: 2,
    mavlink.MAVLINK_MSG_ID_SYSTEM_TIME: 1,
    mavlink.MAVLINK_MSG_ID_CAMERA_FOV_STATUS: 5,
}

_NED_TO_ENU = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
_FLU_TO_FRD = np.diag([1.0, -1, -1])
_YAW_LOCK, _YAW_FROM_HEADING, _YAW_FROM_NORTH = 16, 32, 64
_HEADING_FRESH_S = 0.3
_MOST_GEOID_M = 110.0
_LEAST_SIGMA_M, _MOST_SIGMA_M = 0.02, 1000.0


class Telemetry:
    def __init__(self, gimbal_yaw: str) -> None:
        self.last_fix: Fix | None = None
        self.sea_level_m = 0.0  # Above the ellipsoid, as the autopilot has it.
        self.to_utc_s = 0.0  # From our clock to the GPS's.
        self._gimbal_yaw = gimbal_yaw
        self._clocks: dict[object, BootClock] = defaultdict(BootClock)
        self._gps: Any = None
        self._camera: tuple[int, int] | None = None
        self._heading = 0.0, -math.inf  # And when it arrived.

    def read(self, message: Any, arrival: float) -> Telemetered | None:
        kind = message.get_type()
        if kind == "GPS_RAW_INT":
            self._gps = message
        elif kind == "GLOBAL_POSITION_INT":
            self.last_fix = self._fix(message, self._stamp(message, arrival))
            return self.last_fix
        elif kind == "ATTITUDE":
            angles = np.degrees([message.roll, message.pitch, message.yaw])
            if np.isfinite(angles).all():
                self._heading = message.yaw, arrival
                body = rotations.from_aviation_angles(*angles)
                return BodyAttitude(self._stamp(message, arrival), rotations.to_quaternion(body))
        elif kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
            return self._gimbal(message, arrival)
        elif kind == "CAMERA_FOV_STATUS":
            # Of a visible and a thermal camera, the first is the visible one.
            camera = message.get_srcComponent(), getattr(message, "camera_device_id", 0)
            self._camera = min(camera, self._camera or camera)
            if camera == self._camera and 0 < message.hfov < 180:
                return FieldOfView(self._stamp(message, arrival), math.radians(message.hfov))
        # Without a fix, the autopilot may have its time from a station or from our own clock.
        elif kind == "SYSTEM_TIME" and message.time_unix_usec and self.last_fix:
            time = GpsTime(self._stamp(message, arrival), message.time_unix_usec * 1e-6)
            self.to_utc_s = time.utc - time.stamp
            return time
        return None

    def on_clock_step(self) -> None:
        self._clocks.clear()

    def _stamp(self, message: Any, arrival: float) -> float:
        # An autopilot may pass on a gimbal's message with the gimbal's own time in it.
        device = message.get_srcComponent(), message.get_type().startswith(("GIMBAL", "CAMERA"))
        return self._clocks[device].stamp(message.time_boot_ms, arrival)

    def _fix(self, message: Any, stamp: float) -> Fix | None:
        above_sea = Geodetic(message.lat / 1e7, message.lon / 1e7, message.alt / 1000)
        gps = self._gps
        if not is_on_earth(above_sea) or (gps and gps.fix_type < mavlink.GPS_FIX_TYPE_3D_FIX):
            return None
        # The receiver's own geoid undoes its conversion exactly. Older links do not carry it.
        self.sea_level_m = (
            (gps.alt_ellipsoid - gps.alt) / 1000 if gps and gps.alt_ellipsoid else 0.0
        )
        if not 0 < abs(self.sea_level_m) < _MOST_GEOID_M:
            self.sea_level_m = geoid_height(above_sea.latitude, above_sea.longitude)
        sigma_m = None
        if gps and all(0 < mm / 1000 < _MOST_SIGMA_M for mm in (gps.h_acc, gps.v_acc)):
            sigma_m = max(gps.h_acc / 1000, _LEAST_SIGMA_M), max(gps.v_acc / 1000, _LEAST_SIGMA_M)
        return Fix(stamp, above_sea._replace(height=above_sea.height + self.sea_level_m), sigma_m)

    def _gimbal(self, message: Any, arrival: float) -> GimbalAttitude | None:
        """Always in the earth's frame, whichever the gimbal reports in."""
        w, x, y, z = message.q
        yaw_from = _yaw_reference(message.flags) if self._gimbal_yaw == "auto" else self._gimbal_yaw
        if yaw_from is None or not abs(w * w + x * x + y * y + z * z - 1) < 0.1:
            return None
        frd_to_ned = rotations.from_quaternion(np.array([x, y, z, w]))
        if yaw_from == "heading":
            heading, heard_at = self._heading
            if arrival - heard_at > _HEADING_FRESH_S:
                return None
            frd_to_ned = rotations.from_roll_pitch_yaw(0, 0, math.degrees(heading)) @ frd_to_ned
        camera = rotations.to_quaternion(_NED_TO_ENU @ frd_to_ned @ _FLU_TO_FRD)
        return GimbalAttitude(self._stamp(message, arrival), camera)


def _yaw_reference(flags: int) -> str | None:
    """The frame bits decide. Only without them does the lock bit; both at once are invalid."""
    return {
        0: "north" if flags & _YAW_LOCK else "heading",
        _YAW_FROM_HEADING: "heading",
        _YAW_FROM_NORTH: "north",
    }.get(flags & (_YAW_FROM_HEADING | _YAW_FROM_NORTH))
