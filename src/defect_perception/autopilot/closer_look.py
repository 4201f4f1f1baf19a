"""Pauses the mission at a defect, points the camera, takes a photo and resumes.

The pilot always wins: after any change of mode that we did not ask for, a failsafe or a silence,
the only command left is the one that frees the camera.
"""

import itertools
from collections.abc import Callable, Generator
from typing import Any

from defect_perception.autopilot.flight_stacks import FlightStack, is_flying_normally, stack_of
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.geometry.geodesy import Geodetic

_ACK_TIMEOUT_S = 2.0
_MODE_TIMEOUT_S = 3.0
_CLEAR_ATTEMPTS = 3
_MOVING_M_S = 0.7

_Steps = Generator[None, None, None]


class _Interrupted(Exception):
    """The aircraft is no longer ours to command."""


class CloserLook:
    def __init__(
        self,
        vehicle: Vehicle,
        send: Callable[[Any], object],
        warn: Callable[[str], None],
        settle_s: float,
    ) -> None:
        self._vehicle, self._send, self._warn, self._settle_s = vehicle, send, warn, settle_s
        self._steps: _Steps | None = None
        self._now = 0.0
        self._allowed_modes: set[int] = set()
        self._paused_mode = -1
        self._interrupted = False
        self._is_pointing = False
        self._results: dict[int, int] = {}
        self._photo_numbers = itertools.count(1)

    def start(self, name: str, above_sea: Geodetic, now: float) -> bool:
        """Does nothing, and says so, unless the aircraft is flying a mission and we are idle."""
        heartbeat = self._vehicle.heartbeat
        if self._steps or not self._vehicle.is_heard(now) or not is_flying_normally(heartbeat):
            return False
        stack = stack_of(heartbeat)
        if stack is None or heartbeat.custom_mode != stack.mission_mode:
            return False
        self._allowed_modes = {stack.mission_mode, stack.paused_mode}
        self._paused_mode, self._interrupted = stack.paused_mode, False
        self._steps = self._run(name, above_sea, stack)
        return True

    def on_message(self, message: Any) -> None:
        """Sees every heartbeat, so that even a brief change of mode is noticed."""
        if message.get_type() == "COMMAND_ACK":
            self._results[message.command] = message.result
        elif message.get_type() == "HEARTBEAT" and self._vehicle.sent(message):
            self._interrupted |= message.custom_mode not in self._allowed_modes
            self._interrupted |= not is_flying_normally(message)
            if message.custom_mode == self._paused_mode:
                self._allowed_modes = {self._paused_mode}

    def interrupt(self) -> None:
        self._interrupted = True

    def tick(self, now: float) -> None:
        self._now = now
        self._interrupted |= not self._vehicle.is_heard(now)
        if self._steps and next(self._steps, True):
            self._steps = None

    def close(self) -> None:
        if self._is_pointing:
            self._send(self._vehicle.command(mavlink.MAV_CMD_DO_SET_ROI_NONE))
        if self._steps:
            self._warn("Inspection stopped: check the mission")

    def _run(self, name: str, above_sea: Geodetic, stack: FlightStack) -> _Steps:
        vehicle = self._vehicle
        try:
            # The last heartbeat may be from before the pilot took over.
            if not (yield from self._next_heartbeat(guarded=False)) or not self._may_pause(stack):
                return
            paused = yield from self._ask(vehicle.command(stack.pause[0], *stack.pause[1]))
            if not paused:
                why = "refused" if paused is False else "unanswered, check mission"
                self._warn(f"{name} pause {why}")
                return
            holds = yield from self._wait(
                _MODE_TIMEOUT_S, lambda: vehicle.heartbeat.custom_mode == stack.paused_mode
            )
            if not holds:
                raise _Interrupted
            yield from self._photograph(name, above_sea)
            yield from self._free_the_camera()
            # A heartbeat from after the photo, so that the mode that we resume from is current.
            if not (yield from self._next_heartbeat()):
                raise _Interrupted
            if not stack.hides_a_pause and vehicle.speed > _MOVING_M_S:
                raise _Interrupted  # A "go to" from the pilot changes no mode.
            resume = vehicle.command(stack.resume[0], *stack.resume[1])
            if not (yield from self._ask(resume, guarded=False)):
                self._warn(f"{name} resume failed: resume it yourself")
        except _Interrupted:
            self._warn(f"{name} look ended: will not resume")
            yield from self._free_the_camera()

    def _may_pause(self, stack: FlightStack) -> bool:
        # Where a pause changes no mode, an aircraft that stands still may be the pilot's doing.
        may_be_paused = stack.hides_a_pause and self._vehicle.speed < _MOVING_M_S
        in_mission = self._vehicle.heartbeat.custom_mode == stack.mission_mode
        return in_mission and not (may_be_paused or self._interrupted)

    def _next_heartbeat(self, guarded: bool = True) -> Generator[None, None, bool]:
        since = self._now
        return (
            yield from self._wait(_MODE_TIMEOUT_S, lambda: self._vehicle.heard_at > since, guarded)
        )

    def _photograph(self, name: str, above_sea: Geodetic) -> _Steps:
        vehicle = self._vehicle
        # COMMAND_INT, because float32 degrees are only good to a metre or two.
        point = mavlink.MAVLink_command_int_message(
            *(vehicle.system, vehicle.component, mavlink.MAV_FRAME_GLOBAL),
            *(mavlink.MAV_CMD_DO_SET_ROI_LOCATION, 0, 0, 0, 0, 0, 0),
            *(round(above_sea.latitude * 1e7), round(above_sea.longitude * 1e7), above_sea.height),
        )
        self._is_pointing = True
        if not (yield from self._ask(point)):
            self._warn(f"{name} camera would not point")
            return
        yield from self._wait(self._settle_s)
        # The third parameter is the number of photos. 0 would mean for ever.
        shoot = vehicle.command(
            mavlink.MAV_CMD_IMAGE_START_CAPTURE,
            *(0, 0, 1, next(self._photo_numbers)),
            component=vehicle.camera_component,
        )
        if not (yield from self._ask(shoot)):
            self._warn(f"{name} photo failed")
        else:  # Freeing the camera does not bring back the mission's own aim.
            self._warn(f"{name} photo taken: check the gimbal's aim")

    def _free_the_camera(self) -> _Steps:
        clear = self._vehicle.command(mavlink.MAV_CMD_DO_SET_ROI_NONE)
        for _ in range(_CLEAR_ATTEMPTS if self._is_pointing else 0):
            while not self._vehicle.is_heard(self._now):
                yield
            if (yield from self._ask(clear, guarded=False)):
                break
        else:
            if self._is_pointing:
                self._warn("Camera still points at a defect")
        self._is_pointing = False

    def _ask(self, command: Any, guarded: bool = True) -> Generator[None, None, bool | None]:
        """Whether it was accepted, or None without an answer. Nothing is sent twice."""
        if guarded and self._interrupted:
            raise _Interrupted
        self._results.clear()
        self._send(command)

        def result() -> int:
            return self._results.get(command.command, mavlink.MAV_RESULT_IN_PROGRESS)

        answered = yield from self._wait(
            _ACK_TIMEOUT_S, lambda: result() != mavlink.MAV_RESULT_IN_PROGRESS, guarded
        )
        return result() == mavlink.MAV_RESULT_ACCEPTED if answered else None

    def _wait(
        self, seconds: float, until: Callable[[], bool] = lambda: False, guarded: bool = True
    ) -> Generator[None, None, bool]:
        deadline = self._now + seconds
        while True:
            if guarded and self._interrupted:
                raise _Interrupted
            if until() or self._now >= deadline:
                return until()
            yield
