"""How PX4 and ArduPilot each pause and resume a mission."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from defect_perception.autopilot.link import mavlink

_PX4_AUTO, _PX4_LOITER, _PX4_MISSION = 4, 3, 4
_PX4_HOMEWARD = (5, 6, 9)  # Return, land and precision land.
_COPTER_AUTO, _COPTER_HOMEWARD = 3, (6, 9, 21, 27)  # RTL, land, smart RTL and auto RTL.
_PX4_BATTERY_ACTION, _COPTER_MONITOR = "COM_LOW_BAT_ACT", "BATT_MONITOR"
_COPTER_LEVELS = (
    ("BATT_FS_LOW_ACT", "BATT_LOW_VOLT", "BATT_LOW_MAH"),
    ("BATT_FS_CRT_ACT", "BATT_CRT_VOLT", "BATT_CRT_MAH"),
)
_CHANGE_MODE = mavlink.MAV_DO_REPOSITION_FLAGS_CHANGE_MODE
_HOVERING_TYPES = {
    mavlink.MAV_TYPE_QUADROTOR,
    mavlink.MAV_TYPE_HEXAROTOR,
    mavlink.MAV_TYPE_OCTOROTOR,
    mavlink.MAV_TYPE_TRICOPTER,
    mavlink.MAV_TYPE_COAXIAL,
    mavlink.MAV_TYPE_HELICOPTER,
}


class FlightStack(NamedTuple):
    mission_mode: int  # This and the next are a heartbeat's custom_mode.
    paused_mode: int
    pause: tuple[int, tuple[float, ...]]  # A command and its parameters.
    resume: tuple[int, tuple[float, ...]]
    homeward_modes: tuple[int, ...]
    battery_parameters: tuple[str, ...]
    acts_on_low_battery: Callable[[Mapping[str, float]], bool | None]  # None if it is not known.
    repeats_a_leg_with_photos: bool  # On resuming, it flies back to the last waypoint.

    @property
    def hides_a_pause(self) -> bool:
        return self.paused_mode == self.mission_mode


def _px4_acts(parameters: Mapping[str, float]) -> bool | None:
    action = parameters.get(_PX4_BATTERY_ACTION)
    return None if action is None else action > 0


def _copter_acts(parameters: Mapping[str, float]) -> bool | None:
    """It needs a monitor, and at one of its two levels both an action and a threshold."""
    if parameters.get(_COPTER_MONITOR) == 0:
        return False
    for action, *thresholds in _COPTER_LEVELS:
        if parameters.get(action) and any(parameters.get(name) != 0 for name in thresholds):
            return True
    return False if _COPTER_LEVELS[0][0] in parameters else None


_STACKS = {
    mavlink.MAV_AUTOPILOT_PX4: FlightStack(
        mission_mode=_PX4_AUTO << 16 | _PX4_MISSION << 24,
        paused_mode=_PX4_AUTO << 16 | _PX4_LOITER << 24,
        pause=(mavlink.MAV_CMD_DO_REPOSITION, (-1, _CHANGE_MODE, 0, *[math.nan] * 4)),
        resume=(
            mavlink.MAV_CMD_DO_SET_MODE,
            (mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, _PX4_AUTO, _PX4_MISSION),
        ),
        homeward_modes=tuple(_PX4_AUTO << 16 | mode << 24 for mode in _PX4_HOMEWARD),
        battery_parameters=(_PX4_BATTERY_ACTION,),
        acts_on_low_battery=_px4_acts,
        repeats_a_leg_with_photos=True,
    ),
    mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: FlightStack(
        mission_mode=_COPTER_AUTO,
        paused_mode=_COPTER_AUTO,
        pause=(mavlink.MAV_CMD_DO_PAUSE_CONTINUE, (0,)),
        resume=(mavlink.MAV_CMD_DO_PAUSE_CONTINUE, (1,)),
        homeward_modes=_COPTER_HOMEWARD,
        battery_parameters=(_COPTER_MONITOR, *_COPTER_LEVELS[0], *_COPTER_LEVELS[1]),
        acts_on_low_battery=_copter_acts,
        repeats_a_leg_with_photos=False,
    ),
}


def stack_of(heartbeat: Any) -> FlightStack | None:
    """None for an aircraft that cannot hover, or an autopilot that we do not know."""
    return _STACKS.get(heartbeat.autopilot) if heartbeat.type in _HOVERING_TYPES else None


def is_armed(heartbeat: Any) -> bool:
    return bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)


def is_homeward(heartbeat: Any) -> bool:
    stack = stack_of(heartbeat)
    return bool(stack and is_armed(heartbeat) and heartbeat.custom_mode in stack.homeward_modes)


def is_flying_normally(heartbeat: Any) -> bool:
    """Armed, and with no failsafe."""
    return is_armed(heartbeat) and heartbeat.system_status == mavlink.MAV_STATE_ACTIVE
