"""Asks for the streams and the parameters that we need, and again when they go missing."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.vehicle import Vehicle

# Message: the least rate that we want, in Hz.
_OF_A_GIMBAL = {mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS: 20}
_OF_A_CAMERA = {mavlink.MAVLINK_MSG_ID_CAMERA_FOV_STATUS: 5}
FOR_POSES = {
    mavlink.MAVLINK_MSG_ID_ATTITUDE: 30,
    mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: 10,
    mavlink.MAVLINK_MSG_ID_GPS_RAW_INT: 2,
    mavlink.MAVLINK_MSG_ID_SYSTEM_TIME: 1,
    **_OF_A_GIMBAL,
    **_OF_A_CAMERA,
}
FOR_LOOKS = {mavlink.MAVLINK_MSG_ID_MISSION_CURRENT: 5}

_FIRST_COUNT_S, _COUNT_S, _ENOUGH_SHARE = 1.0, 3.0, 0.7
_TRIES, _RETRY_S, _SELDOM_S = 3, 0.5, 15.0


class StreamRequests:
    """Counts first, and asks only for what comes too slowly. So it lowers nobody's rate."""

    def __init__(self, vehicle: Vehicle, wanted: Mapping[int, int]) -> None:
        self._vehicle, self._wanted = vehicle, wanted
        self.start_again(math.inf)

    def start_again(self, now: float) -> None:
        """For an autopilot that may have rebooted."""
        self._counts: Counter[tuple[int, int]] = Counter()  # By component and message.
        self._since, self._count_s = now, _FIRST_COUNT_S
        self._in_vain: Counter[tuple[int, int]] = Counter()

    def on_message(self, message: Any) -> None:
        self._counts[message.get_srcComponent(), message.get_msgId()] += 1

    def due(self, now: float) -> Iterator[Any]:
        if (seconds := now - self._since) < self._count_s:
            return
        vehicle, counts = self._vehicle, self._counts
        self._counts, self._since, self._count_s = Counter(), now, _COUNT_S
        wanted = {vehicle.component: self._wanted}
        wanted |= dict.fromkeys(vehicle.gimbals, _OF_A_GIMBAL)
        wanted |= dict.fromkeys(vehicle.cameras, _OF_A_CAMERA)
        for component, rates in wanted.items():
            for message_id, rate_hz in rates.items():
                stream = component, message_id
                self._in_vain[stream] = 0 if counts[stream] else self._in_vain[stream] + 1
                tries = self._in_vain[stream]
                is_worth_it = tries <= _TRIES or tries % round(_SELDOM_S / _COUNT_S) == 0
                if counts[stream] < _ENOUGH_SHARE * rate_hz * seconds and is_worth_it:
                    command = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
                    yield vehicle.command(command, message_id, 1e6 / rate_hz, component=component)


class ParameterRequests:
    """Only reads. It reads again now and then, as a change on another link may not be told."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        self._rounds, self._due_at = 0, -math.inf
        self._missing: list[str] | None = None

    def read_again(self) -> None:
        self._due_at = -math.inf

    @property
    def is_settled(self) -> bool:
        """Whether all are in, or the rest seem not to exist."""
        if self._missing is None:
            return False
        return self._rounds > _TRIES or self._vehicle.parameters.keys() >= set(self._missing)

    def due(self, names: Iterable[str], now: float) -> Iterator[Any]:
        if now < self._due_at:
            return
        vehicle, names = self._vehicle, list(names)
        self._missing = [name for name in names if name not in vehicle.parameters]
        self._rounds += 1
        is_retry = self._missing and self._rounds <= _TRIES
        self._due_at = now + (_RETRY_S if is_retry else _SELDOM_S)
        for name in self._missing if is_retry else names:
            target = vehicle.system, vehicle.component
            yield mavlink.MAVLink_param_request_read_message(*target, name.encode(), -1)
