"""Pauses the mission, photographs each defect that waits, restores the aim and resumes.

The pilot always wins. We resume only a pause that is beyond doubt still ours; of any other, the
pilot is reminded until the aircraft moves.
"""

import itertools
import math
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from defect_perception.autopilot.aim import MissionAim, miss_deg, pointing_at
from defect_perception.autopilot.flight_stacks import FlightStack, is_flying_normally, stack_of
from defect_perception.autopilot.gimbal import Gimbal
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.look_queue import LookQueue, Refusal, Target
from defect_perception.autopilot.mission import Mission
from defect_perception.autopilot.pause import Loss, Pause
from defect_perception.autopilot.pause_reminder import PauseReminder
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.settings import MavlinkSettings

_ANSWER_S, _NEWS_S, _READING_S = 1.0, 3.0, 5.0
_TRIES, _RESUME_TRIES = 3, 5
_BRAKING_S, _AIMING_S, _CAPTURE_S, _TURNING_S, _WINDING_UP_S = 12.0, 4.0, 3.0, 5.0, 20.0
_STEADY_S = 0.6  # Also outlasts the 250 ms after which PX4 centres the gimbal as a mission stops.
_EXPOSURE_S = 1.0  # An autopilot reports the trigger, and the camera takes a moment more.
_ON_TARGET_DEG = 3.0
_TRIGGERING_S = 30.0
_CAPTURES = ("CAMERA_IMAGE_CAPTURED", "CAMERA_FEEDBACK", "CAMERA_TRIGGER")
_ACCEPTED, _PENDING = mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_IN_PROGRESS
_WORTH_A_RETRY = (_PENDING, mavlink.MAV_RESULT_TEMPORARILY_REJECTED)

_T = TypeVar("_T")
_Steps = Generator[None, None, _T]


class _Lost(Exception):
    """The pause is no longer ours."""


class _OutOfTime(Exception):
    """The tower's time is up, or the node is ending."""


class CloserLook:
    def __init__(
        self,
        settings: MavlinkSettings,
        vehicle: Vehicle,
        gimbal: Gimbal,
        mission: Mission,
        queue: LookQueue,
        reminder: PauseReminder,
        send: Callable[[Any], object],
        warn: Callable[[str], None],
    ) -> None:
        self._settings, self._vehicle, self._gimbal = settings, vehicle, gimbal
        self._mission, self._queue, self._reminder = mission, queue, reminder
        self._send, self._warn = send, warn
        self._steps: _Steps[None] | None = None
        self._pause: Pause | None = None  # While it is ours. Its loss ends any wait.
        self._now, self._paused_at, self._photos_end_at = 0.0, 0.0, math.inf
        self._is_ending = self._is_pointing = False
        self._results: dict[int, int] = {}
        self._captures: list[Any] | None = None  # Since our shutter command.
        self._others_photo_at = -math.inf
        self._photo_numbers = itertools.count(1)

    @property
    def is_busy(self) -> bool:
        return self._steps is not None

    def on_message(self, message: Any, now: float, is_for_us: bool) -> None:
        if self._pause:
            self._pause.on_message(message, now, is_for_us)
        if message.get_type() == "COMMAND_ACK" and is_for_us:
            self._results[message.command] = message.result
        elif message.get_type() in _CAPTURES and self._captures is not None:
            self._captures.append(message)
        elif message.get_type() in _CAPTURES:
            self._others_photo_at = now

    def tick(self, now: float, may_command: bool) -> None:
        self._now = now
        if not may_command:
            self._queue.clear()
        if self._pause:
            self._pause.tick(now)
            if not may_command:
                self._pause.lose(Loss.IN_DOUBT)
        if self._queue and not (self._steps or self._is_ending):
            self._steps = self._run()
        if self._steps and next(self._steps, True):
            self._steps = self._captures = None

    def wind_up(self) -> None:
        """Takes no more photos, and resumes as soon as it may."""
        self._is_ending = True
        self._queue.clear()

    def _run(self) -> _Steps[None]:
        vehicle = self._vehicle
        if not ((stack := self._stack_if_on_mission()) and (yield from self._is_free(stack))):
            self._queue.clear()
            return
        if not (target := self._next_target(stack)):
            return
        try:
            self._reminder.note(self._now)
        except OSError:
            self._warn(Refusal.CANNOT_NOTE.text_for(target.name))
            return
        pause = self._pause = Pause(vehicle, stack)
        aim = MissionAim(vehicle, self._gimbal.angles, self._gimbal.id)
        try:
            if (yield from self._stop(pause, target)):
                yield from self._look_at_all(pause, aim, target)
                self._is_pointing |= vehicle.is_px4  # It has centred the gimbal by itself.
                yield from self._restore(aim.before_resuming(), aim)
                yield from self._resume(pause, target.name)
        except _Lost:
            if pause.loss != Loss.RESUMED:
                self._warn(f"{target.name} look ended: will not resume")
        self._pause = None
        yield from self._leave(pause, aim)

    def _stack_if_on_mission(self) -> FlightStack | None:
        vehicle, heartbeat = self._vehicle, self._vehicle.heartbeat
        if not (vehicle.is_heard(self._now) and is_flying_normally(heartbeat)):
            return None
        stack = stack_of(heartbeat)
        return stack if stack and heartbeat.custom_mode == stack.mission_mode else None

    def _is_free(self, stack: FlightStack) -> _Steps[bool]:
        """By reports from after the alert, as earlier ones may be from before the pilot acted."""
        vehicle, mission = self._vehicle, self._mission
        yield from self._wait(_READING_S, lambda: mission.is_known or mission.is_withheld)
        if not (yield from self._next("HEARTBEAT")):
            return False
        if stack.hides_a_pause:
            has_news = yield from self._next("MISSION_CURRENT")
            if not (has_news and vehicle.mission_state):
                self._queue.clear(Refusal.MISSION_UNKNOWN)
            is_running = vehicle.mission_state == mavlink.MISSION_STATE_ACTIVE
            if not (is_running and vehicle.is_moving(self._now)):
                return False
        return bool(self._stack_if_on_mission())

    def _next_target(self, stack: FlightStack) -> Target | None:
        """Every condition is checked again for each."""
        if refusal := self._refusal(stack):
            self._queue.clear(refusal)
        return self._queue.take(self._settings.settle_s + _EXPOSURE_S, self._now)

    def _refusal(self, stack: FlightStack) -> Refusal | None:
        mission, acts = self._mission, stack.acts_on_low_battery(self._vehicle.parameters)
        if not acts:
            return Refusal.BATTERY_ACTION_UNKNOWN if acts is None else Refusal.NO_BATTERY_ACTION
        if not stack.repeats_a_leg_with_photos:
            return None
        if mission.is_withheld:
            is_triggering = self._now - self._others_photo_at < _TRIGGERING_S
            return Refusal.TRIGGERING if is_triggering else None
        if not mission.is_known:
            return Refusal.MISSION_UNKNOWN
        return Refusal.TRIGGERING if mission.is_triggering else None

    def _stop(self, pause: Pause, target: Target) -> _Steps[bool]:
        """Sent only once. A second one could fall on the pilot's own pause."""
        self._paused_at = self._now
        pause.ends_at = self._now + self._queue.time_left_s(target) + _WINDING_UP_S
        command = self._vehicle.command(pause.stack.pause[0], *pause.stack.pause[1])
        result = yield from self._ask(command, tries=1)
        if result not in (_ACCEPTED, _PENDING):
            self._warn(f"{target.name} pause refused")
            self._reminder.forget()
            return False
        is_shown = yield from self._wait(_NEWS_S, lambda: pause.is_shown)
        if not (is_shown or result == _ACCEPTED):
            self._warn(f"{target.name} pause unanswered, check mission")
        return is_shown or result == _ACCEPTED

    def _look_at_all(self, pause: Pause, aim: MissionAim, first: Target) -> _Steps[None]:
        target: Target | None = first
        since = self._paused_at
        while target:
            self._photos_end_at = since + self._queue.time_left_s(target)
            pause.ends_at = self._photos_end_at + _WINDING_UP_S
            try:
                if pause.has_come_to_rest or (yield from self._come_to_rest(pause, aim)):
                    yield from self._photograph(target)
                else:
                    self._warn(f"{target.name} no photo: the aircraft did not stop")
                    self._queue.clear()
            except _OutOfTime:
                self._warn(f"{target.name} look cut short")
            finally:
                self._photos_end_at = math.inf
                self._queue.charge(target, self._now - since)
            since, target = self._now, self._next_target(pause.stack)

    def _come_to_rest(self, pause: Pause, aim: MissionAim) -> _Steps[bool]:
        vehicle = self._vehicle
        if not (yield from self._hold(_BRAKING_S, lambda: vehicle.is_at_rest(self._now))):
            return False
        if not pause.is_same_item:
            pause.lose(Loss.IN_DOUBT)
            raise _Lost
        # Only now, as the aircraft may have been half way through a turn.
        aim.heading_deg, aim.region = vehicle.heading_deg, self._mission.region_of_interest
        pause.has_come_to_rest = True
        return True

    def _photograph(self, target: Target) -> _Steps[None]:
        vehicle, gimbal, name = self._vehicle, self._gimbal, target.name

        def is_aimed() -> bool:
            miss = miss_deg(vehicle, gimbal.angles, target.above_sea) if gimbal.angles else 0.0
            return miss < _ON_TARGET_DEG and vehicle.is_at_rest(self._now)

        self._is_pointing = True
        if (yield from self._ask(pointing_at(vehicle, target.above_sea))) != _ACCEPTED:
            self._warn(f"{name} camera would not point")
            return
        yield from self._wait(self._settings.settle_s - _STEADY_S)
        is_on_target = yield from self._hold(_AIMING_S, is_aimed)
        if not (is_on_target or vehicle.is_at_rest(self._now)):
            self._warn(f"{name} no photo: the aircraft did not stop")
            return
        captures: list[Any] = []
        self._captures = captures
        result = yield from self._ask(self._shutter(), tries=1)
        if result in (_ACCEPTED, _PENDING):
            yield from self._wait(_CAPTURE_S, lambda: bool(captures))
            yield from self._wait(_EXPOSURE_S)
        if result not in (_ACCEPTED, _PENDING) or any(
            getattr(each, "capture_result", 1) == 0 for each in captures
        ):
            self._warn(f"{name} photo failed")
        elif not captures:
            self._warn(f"{name} photo not confirmed by the camera")
        else:
            self._warn(f"{name} photo taken" + ("" if is_on_target else ", but off the defect"))

    def _shutter(self) -> Any:
        vehicle = self._vehicle
        camera = self._settings.camera_id or min(vehicle.cameras, default=0)
        if vehicle.is_px4 and not camera:  # Its trigger driver knows no IMAGE_START_CAPTURE.
            return vehicle.command(mavlink.MAV_CMD_DO_DIGICAM_CONTROL, 0, 0, 0, 0, 1)
        # The third parameter is the number of photos. 0 would mean for ever.
        parameters = 0, 0, 1, next(self._photo_numbers)
        return vehicle.command(mavlink.MAV_CMD_IMAGE_START_CAPTURE, *parameters, component=camera)

    def _restore(self, commands: Iterable[Any], aim: MissionAim | None = None) -> _Steps[None]:
        """With `aim`, it also waits for the airframe to turn back."""
        if not self._is_pointing:
            return
        results = []
        for command in commands:
            results.append((yield from self._ask(command, 1 if self._is_ending else _TRIES)))
        self._is_pointing = False
        if set(results) - {_ACCEPTED}:
            self._warn("Camera's aim not restored: check it")
        elif aim and self._vehicle.is_ardupilot:
            yield from self._wait(_TURNING_S, lambda: aim.is_heading_back or self._is_ending)

    def _resume(self, pause: Pause, name: str) -> _Steps[None]:
        """Each try follows fresh reports, so that it undoes nothing that the pilot did since."""
        vehicle, stack = self._vehicle, pause.stack
        for _ in range(_RESUME_TRIES):
            has_news = yield from self._next("HEARTBEAT")
            if stack.hides_a_pause:
                has_news &= yield from self._next("MISSION_CURRENT")
            # On PX4, a "go to" from the pilot changes no mode.
            is_braking = self._is_ending and not pause.has_come_to_rest
            is_sent_away = vehicle.is_moving(self._now) and not (stack.hides_a_pause or is_braking)
            if is_sent_away or not (has_news and pause.is_same_item):
                pause.lose(Loss.IN_DOUBT)
                raise _Lost
            command = vehicle.command(stack.resume[0], *stack.resume[1])
            if (result := (yield from self._ask(command, tries=1))) == _ACCEPTED:
                pause.lose(Loss.RESUMED)
                return
            if result not in _WORTH_A_RETRY:
                break
        self._warn(f"{name} resume failed: resume it yourself")

    def _leave(self, pause: Pause, aim: MissionAim) -> _Steps[None]:
        """Commands nothing while the aircraft may stand in a pause that is not ours."""
        vehicle, reminder = self._vehicle, self._reminder
        if pause.loss in (Loss.RESUMED, Loss.TAKEN_OVER):
            reminder.forget()
        reminder.begin(self._now)
        while reminder.is_pending and not self._is_ending:
            self._queue.clear()
            yield
        if reminder.is_pending:
            return
        is_on_mission = vehicle.heartbeat.custom_mode == pause.stack.mission_mode
        if pause.loss == Loss.TAKEN_OVER or not (is_on_mission or pause.loss == Loss.RESUMED):
            yield from self._restore([vehicle.command(mavlink.MAV_CMD_DO_SET_ROI_NONE)])
            return
        if not pause.is_same_item:  # The next leg has its own heading.
            aim.heading_deg, aim.region = None, self._mission.region_of_interest
        yield from self._restore(aim.before_resuming())
        for command in aim.after_resuming():
            yield from self._ask(command)

    def _ask(self, command: Any, tries: int = _TRIES) -> _Steps[int]:
        """A MAV_RESULT, which is IN_PROGRESS if no answer came."""
        results, number = self._results, command.command
        for _ in range(tries):
            self._check()
            results[number] = _PENDING
            self._send(command)
            yield from self._wait(_ANSWER_S, lambda: results[number] != _PENDING)
            if results[number] not in _WORTH_A_RETRY:
                break
        return results[number]

    def _next(self, kind: str) -> _Steps[bool]:
        since = self._now
        return (yield from self._wait(_NEWS_S, lambda: self._vehicle.heard_at(kind) > since))

    def _hold(self, seconds: float, condition: Callable[[], bool]) -> _Steps[bool]:
        """Waits until a condition has held for a moment."""
        since = self._now

        def has_held() -> bool:
            nonlocal since
            since = since if condition() else self._now
            return self._now - since >= _STEADY_S

        return (yield from self._wait(seconds, has_held))

    def _wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> _Steps[bool]:
        deadline = self._now + seconds
        while True:
            self._check()
            if (holds := until()) or self._now >= deadline:
                return holds
            yield

    def _check(self) -> None:
        if self._pause and self._pause.loss:
            raise _Lost
        if self._photos_end_at < math.inf and (self._is_ending or self._now > self._photos_end_at):
            raise _OutOfTime
