"""A copy of the autopilot's mission, for what a pause would disturb in it. It only reads."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from defect_perception.autopilot.flight_stacks import is_armed, stack_of
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.vehicle import Vehicle

_RETRY_S, _TRIES, _SELDOM_S = 0.5, 4, 30.0
_MISSION = mavlink.MAV_MISSION_TYPE_MISSION
_POINTING = (mavlink.MAV_CMD_DO_SET_ROI, mavlink.MAV_CMD_DO_SET_ROI_LOCATION)
_AIMING = (
    *_POINTING,
    mavlink.MAV_CMD_DO_SET_ROI_NONE,
    mavlink.MAV_CMD_DO_MOUNT_CONTROL,
    mavlink.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW,
)
_TRIGGERING = (
    mavlink.MAV_CMD_DO_SET_CAM_TRIGG_DIST,
    mavlink.MAV_CMD_DO_TRIGGER_CONTROL,
    mavlink.MAV_CMD_IMAGE_START_CAPTURE,
    mavlink.MAV_CMD_IMAGE_STOP_CAPTURE,
)


class Mission:
    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        self._version: tuple[int, ...] = ()
        self._starts, self._was_flown = 0, False
        self._items: list[Any] = []
        self._count: int | None = None
        self._tries, self._due_at = 0, -math.inf

    @property
    def is_known(self) -> bool:
        return len(self._items) == self._count

    @property
    def is_withheld(self) -> bool:
        """The autopilot has not even said how long the mission is."""
        return self._count is None and self._tries > _TRIES

    @property
    def is_triggering(self) -> bool:
        """By the rule by which PX4 decides to fly a leg again."""
        item = self._last_of(_TRIGGERING)
        if item is None or item.command == mavlink.MAV_CMD_IMAGE_STOP_CAPTURE:
            return False
        return bool(item.command == mavlink.MAV_CMD_IMAGE_START_CAPTURE or item.param1 > 0)

    @property
    def region_of_interest(self) -> Any:
        """The item that points the camera at a place now, if one does."""
        item = self._last_of(_AIMING)
        return item if item and item.command in _POINTING and (item.x or item.y) else None

    def on_message(self, message: Any) -> None:
        kind = message.get_type()
        if not self._vehicle.sent(message) or getattr(message, "mission_type", _MISSION):
            return
        if kind == "HEARTBEAT" and (stack := stack_of(message)):
            is_flown = message.custom_mode == stack.mission_mode
            self._starts += is_flown and not self._was_flown
            self._was_flown = is_flown
        if kind == "MISSION_COUNT" and self._count is None:
            self._count = message.count
        elif kind == "MISSION_ITEM_INT" and message.seq == len(self._items) < (self._count or 0):
            self._items.append(message)
        else:
            return
        self._tries, self._due_at = 0, -math.inf

    def due(self, now: float) -> Iterator[Any]:
        """Reads it once armed, and again when it is taken up or its length changes."""
        vehicle = self._vehicle
        current, target = vehicle.latest("MISSION_CURRENT"), (vehicle.system, vehicle.component)
        version = (is_armed(vehicle.heartbeat), getattr(current, "total", 0), self._starts)
        if version != self._version:
            self._version = version
            self._start_again()
        if now < self._due_at or not is_armed(vehicle.heartbeat):
            return
        self._tries += 1
        self._due_at = now + (_RETRY_S if self._tries <= _TRIES else _SELDOM_S)
        if self.is_known:  # PX4 serves no other station until it hears this.
            self._due_at = math.inf
            yield mavlink.MAVLink_mission_ack_message(*target, mavlink.MAV_MISSION_ACCEPTED)
        elif self._count is None:
            yield mavlink.MAVLink_mission_request_list_message(*target)
        elif self._tries <= _TRIES:
            yield mavlink.MAVLink_mission_request_int_message(*target, len(self._items))
        else:  # The transfer broke off.
            self._start_again()

    def _start_again(self) -> None:
        self._items, self._count = [], None
        self._tries, self._due_at = 0, -math.inf

    def _last_of(self, commands: Collection[int]) -> Any:
        flown = self._items[: self._vehicle.mission_item or 0]
        return next((item for item in reversed(flown) if item.command in commands), None)
