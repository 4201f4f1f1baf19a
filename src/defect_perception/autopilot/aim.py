"""Points the camera at a place, and afterwards puts the mission's own aim back."""

import math
from typing import Any

from defect_perception.autopilot.gimbal import GimbalAngles, wrapped
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.geometry.geodesy import Geodetic, WorldFrame

_TAKE_CONTROL, _RELEASE_CONTROL, _UNCHANGED = -2, -3, -1
_ABOVE_HOME = (mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT, mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT)
_ON_HEADING_DEG = 5.0


def pointing_at(
    vehicle: Vehicle, above_sea: Geodetic, frame: int = mavlink.MAV_FRAME_GLOBAL
) -> Any:
    """COMMAND_INT, because float32 degrees are only good to a metre or two."""
    return mavlink.MAVLink_command_int_message(
        *(vehicle.system, vehicle.component, frame),
        *(mavlink.MAV_CMD_DO_SET_ROI_LOCATION, 0, 0, 0, 0, 0, 0),
        *(round(above_sea.latitude * 1e7), round(above_sea.longitude * 1e7), above_sea.height),
    )


def miss_deg(vehicle: Vehicle, angles: GimbalAngles, above_sea: Geodetic) -> float:
    """The angle between the camera's axis and the way to a place."""
    at = vehicle.latest("GLOBAL_POSITION_INT")
    world = WorldFrame(Geodetic(at.lat / 1e7, at.lon / 1e7, at.alt / 1000))
    east, north, up = world.position_of(above_sea).tolist()
    pitch, yaw = math.radians(angles.pitch), math.radians(angles.from_north)
    along = math.cos(pitch) * (east * math.sin(yaw) + north * math.cos(yaw)) + up * math.sin(pitch)
    return math.degrees(math.acos(max(-1, min(1, along / (math.hypot(east, north, up) or 1)))))


class MissionAim:
    """How the airframe and the gimbal were pointed before a look."""

    def __init__(self, vehicle: Vehicle, angles: GimbalAngles | None, gimbal_id: int) -> None:
        self.region: Any = None  # The mission's item that pointed the camera, if one did.
        self.heading_deg: float | None = None
        self._vehicle, self._angles, self._gimbal_id = vehicle, angles, gimbal_id

    @property
    def is_heading_back(self) -> bool:
        now, before = self._vehicle.heading_deg, self.heading_deg
        return now is None or before is None or abs(wrapped(now - before)) < _ON_HEADING_DEG

    def before_resuming(self) -> list[Any]:
        vehicle = self._vehicle
        if self.region and not vehicle.is_px4:
            return [self._pointing_at_the_region()]
        commands = [vehicle.command(mavlink.MAV_CMD_DO_SET_ROI_NONE)]
        # On ArduPilot that has also cancelled the mission's CONDITION_YAW.
        if vehicle.is_ardupilot and self.heading_deg is not None:
            commands.append(vehicle.command(mavlink.MAV_CMD_CONDITION_YAW, self.heading_deg))
        if not self._angles or self.region:
            return commands
        pitch, yaw, flags = self._angles.command
        turn = vehicle.command(
            mavlink.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW,
            *(pitch, yaw, math.nan, math.nan, flags, 0, self._device),
        )
        if vehicle.is_px4:  # It obeys only whoever controls the gimbal.
            return [*commands, self._control(_TAKE_CONTROL), turn, self._control(_RELEASE_CONTROL)]
        return [*commands, turn]

    def after_resuming(self) -> list[Any]:
        """PX4 forgets the region as the mission resumes."""
        return [self._pointing_at_the_region()] if self.region and self._vehicle.is_px4 else []

    @property
    def _device(self) -> int:
        """ArduPilot knows a gimbal by its number, and takes 0 for the first."""
        is_numbered = self._vehicle.is_ardupilot and self._gimbal_id not in self._vehicle.gimbals
        return self._gimbal_id if is_numbered else 0

    def _control(self, primary: int) -> Any:
        command = mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE
        return self._vehicle.command(command, primary, primary, _UNCHANGED, _UNCHANGED)

    def _pointing_at_the_region(self) -> Any:
        item, at = self.region, self._vehicle.latest("GLOBAL_POSITION_INT")
        place = Geodetic(item.x / 1e7, item.y / 1e7, item.z)
        if item.frame not in _ABOVE_HOME:
            return pointing_at(self._vehicle, place, item.frame)
        home_m = (at.alt - at.relative_alt) / 1000
        return pointing_at(self._vehicle, place._replace(height=item.z + home_m))
