"""One pause of the mission, and whether it is still ours to end."""

import math
from enum import Enum, auto
from typing import Any

from defect_perception.autopilot.flight_stacks import FlightStack, is_flying_normally
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.vehicle import SILENCE_S, Vehicle


class Loss(Enum):
    """How a pause stopped being ours."""

    RESUMED = auto()
    TAKEN_OVER = auto()  # The mode has changed.
    IN_DOUBT = auto()  # The aircraft may still stand, and the pilot may want it to.


class Pause:
    def __init__(self, vehicle: Vehicle, stack: FlightStack) -> None:
        self.stack = stack
        self.loss: Loss | None = None
        self.is_shown = False  # By the autopilot's own reports.
        self.ends_at = math.inf  # A resume any later would surprise the pilot.
        self.has_come_to_rest = False
        self._vehicle, self._beat_at = vehicle, vehicle.heard_at()
        self._item = vehicle.mission_item

    @property
    def is_same_item(self) -> bool:
        """While it brakes, the aircraft may yet reach its waypoint, and take up the next."""
        reached, item = self._vehicle.latest("MISSION_ITEM_REACHED"), self._vehicle.mission_item
        has_passed = reached and reached.seq == self._item and (item or 0) > reached.seq
        if has_passed and not self.has_come_to_rest:
            self._item = item
        return self._item in (None, item)

    def lose(self, loss: Loss) -> None:
        self.loss = self.loss or loss

    def on_message(self, message: Any, now: float, is_for_us: bool) -> None:
        """Sees every one, so that even a brief change of mode is noticed."""
        kind, stack = message.get_type(), self.stack
        if not self._vehicle.sent(message):
            return
        if kind == "HEARTBEAT":
            if now - self._beat_at >= SILENCE_S or not is_flying_normally(message):
                self.lose(Loss.IN_DOUBT)
            self._beat_at = now
            if message.custom_mode not in (stack.mission_mode, stack.paused_mode):
                self.lose(Loss.TAKEN_OVER)
            elif not stack.hides_a_pause:
                self._see(message.custom_mode == stack.paused_mode)
        elif kind == "MISSION_CURRENT" and stack.hides_a_pause:
            self._see(message.mission_state == mavlink.MISSION_STATE_PAUSED)
        elif kind == "COMMAND_ACK" and not is_for_us and message.command == stack.pause[0]:
            self.lose(Loss.IN_DOUBT)  # The pilot's own Pause, on a link that we share.

    def tick(self, now: float) -> None:
        if now - self._beat_at >= SILENCE_S or now > self.ends_at:
            self.lose(Loss.IN_DOUBT)
        if self.has_come_to_rest and not self.is_same_item:
            self.lose(Loss.IN_DOUBT)

    def _see(self, is_paused: bool) -> None:
        if self.is_shown and not is_paused:
            self.lose(Loss.RESUMED)
        self.is_shown |= is_paused
