"""From MAVLink's poses to ours: NED to ENU, FRD to FLU, sea level to the ellipsoid."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.autopilot.gimbal import Gimbal
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.clocks import BootClock
from defect_perception.geometry import rotations
from defect_perception.geometry.geodesy import Geodetic
from defect_perception.geometry.geoid import geoid_height
from defect_perception.geometry.lens import FieldOfView
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude, GpsTime, is_on_earth
from defect_perception.geometry.readings import Telemetered

_NED_TO_ENU = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
_FLU_TO_FRD = np.diag([1.0, -1, -1])
_MOST_GEOID_M = 110.0
_LEAST_SIGMA_M, _MOST_SIGMA_M = 0.02, 1000.0


class Telemetry:
    def __init__(
        self,
        gimbal_yaw: str,
        vehicle: Vehicle | None = None,
        gimbal_id: int = 0,
        camera_id: int = 0,
    ) -> None:
        self._vehicle = vehicle or Vehicle(1)
        self.gimbal = Gimbal(self._vehicle, gimbal_yaw, gimbal_id)
        self.last_fix: Fix | None = None
        self.sea_level_m = 0.0  # Above the ellipsoid, as the autopilot has it.
        self.to_utc_s = 0.0  # From our clock to the GPS's.
        self._camera_id = camera_id
        self._clocks: dict[object, BootClock] = defaultdict(BootClock)
        self._gps: Any = None
        self._cameras: set[tuple[int, int]] = set()  # Component and device.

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
                self.gimbal.on_body(body := rotations.from_roll_pitch_yaw(*angles), arrival)
                return BodyAttitude(self._stamp(message, arrival), _flu_in_enu(body))
        elif kind.startswith(("GIMBAL_DEVICE", "GIMBAL_MANAGER", "MOUNT")):
            if (turn := self.gimbal.read(message, arrival)) is not None:
                return GimbalAttitude(self._stamp(message, arrival), _flu_in_enu(turn))
        elif kind == "CAMERA_FOV_STATUS":
            if self._is_of_our_camera(message) and 0 < message.hfov < 180:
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

    def _is_of_our_camera(self, message: Any) -> bool:
        vehicle = self._vehicle
        if vehicle.is_ardupilot and vehicle.sent(message):  # That is CAM1_HFOV, at any zoom.
            return False
        camera = message.get_srcComponent(), getattr(message, "camera_device_id", 0)
        self._cameras.add(camera)
        # Of a visible and a thermal camera, the first is the visible one.
        component = self._camera_id or min({c for c, _ in self._cameras} | vehicle.cameras)
        return bool(camera == min((c for c in self._cameras if c[0] == component), default=None))


def _flu_in_enu(frd_to_ned: Floats) -> Floats:
    return rotations.to_quaternion(_NED_TO_ENU @ frd_to_ned @ _FLU_TO_FRD)
