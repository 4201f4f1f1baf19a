"""Everything that passes between the inspection and the autopilot, on one thread."""

import math
import queue
import time
from collections.abc import Callable, Iterator
from typing import Any

from defect_perception.autopilot.closer_look import CloserLook
from defect_perception.autopilot.flight_stacks import stack_of
from defect_perception.autopilot.link import Link, mavlink
from defect_perception.autopilot.look_queue import LookQueue, Refusal
from defect_perception.autopilot.mission import Mission
from defect_perception.autopilot.notice import MAX_TEXT_BYTES, Notice
from defect_perception.autopilot.pause_reminder import PauseReminder
from defect_perception.autopilot.pilot_status import PilotStatus
from defect_perception.autopilot.requests import (
    FOR_LOOKS,
    FOR_POSES,
    ParameterRequests,
    StreamRequests,
)
from defect_perception.autopilot.telemetry import Telemetry
from defect_perception.autopilot.text_queue import TextQueue
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.geometry.poses import BodyAttitude, Fix, GimbalAttitude
from defect_perception.geometry.readings import Telemetered
from defect_perception.settings import MavlinkSettings

_COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
_COMPONENT_BESIDE_MAVROS = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER2
_URL_BESIDE_MAVROS = "udpin:127.0.0.1:14556"
_POLL_S = 0.02
_LISTEN_FIRST_S = _LAST_WORDS_S = 2.0
_RESUMING_S = 6.0  # `ros2 launch` kills a node 10 s after SIGINT.
LONGEST_CLOSE_S = _RESUMING_S + _LAST_WORDS_S
_CLOCK_STEP_S = 0.15
_DISK_WARNING_EVERY_S = 60.0
_GIMBAL_SILENT_S, _GIMBAL_MISSED_EVERY_S = 1.5, 0.5


class Bridge:
    def __init__(self, settings: MavlinkSettings, clock: Callable[[], float] = time.time) -> None:
        """`clock` stamps the poses. Timeouts run on the steady clock, whatever it does."""
        self._settings, self._clock = settings, clock
        self._component = _COMPONENT_BESIDE_MAVROS if settings.beside_mavros else _COMPONENT
        is_usual = settings.beside_mavros and "url" not in settings.model_fields_set
        self.link = Link(_URL_BESIDE_MAVROS if is_usual else settings.url, self._component)
        self.vehicle = vehicle = Vehicle(settings.system_id)
        self.texts = TextQueue(settings.text_bytes_per_s)
        self.is_replay = False  # Then the poses are the bag's, and not even a stream is requested.
        self.may_command = True
        self._started = time.monotonic()
        self.pilot_status = PilotStatus(self.texts, self._started)
        self._telemetry = telemetry = Telemetry(
            settings.gimbal_yaw, vehicle, settings.gimbal_id, settings.camera_id
        )
        self._streams = StreamRequests(
            vehicle, FOR_POSES | (FOR_LOOKS if settings.closer_look else {})
        )
        self._parameters, self._mission = ParameterRequests(vehicle), Mission(vehicle)
        self._reminder = PauseReminder(vehicle, self.texts, self.link.url)
        self._looks = LookQueue(
            telemetry, clock, self._started, settings.look_limit_s, self._refuse
        )
        self._look = CloserLook(
            *(settings, vehicle, telemetry.gimbal, self._mission, self._looks, self._reminder),
            *(self._send, self.texts.add_warning),
        )
        self._inbox: queue.SimpleQueue[tuple[Notice, bool]] = queue.SimpleQueue()
        self._due = dict.fromkeys(("heartbeat", "disk", "gimbal"), -math.inf)
        self._clock_lead = 0.0

    @property
    def problem(self) -> str:
        """Why the autopilot is not heard, if it is not."""
        link = self.link
        if self.vehicle.is_heard(time.monotonic()):
            return ""
        if link.hears_only_noise:
            return f"bytes arrive on {link.url}, but none is MAVLink: check the baud rate"
        return link.problem or f"no heartbeat from an autopilot on {link.url}"

    @property
    def misses_a_gimbal(self) -> bool:
        gimbal = self._telemetry.gimbal
        is_silent = abs(self._clock() - gimbal.heard_at) > _GIMBAL_SILENT_S
        return gimbal.is_heard_of and is_silent and not self.is_replay

    def submit(self, notice: Notice, is_from_aircraft: bool = True) -> None:
        """May be called from another thread. Any other alert is only told to the pilot."""
        self._inbox.put((notice, is_from_aircraft))

    def poll(self) -> list[Telemetered]:
        """One turn of receiving and sending. Returns the poses to publish."""
        messages = self.link.receive(_POLL_S)
        now, arrival = time.monotonic(), self._clock()
        lead, self._clock_lead = self._clock_lead, arrival - now
        if abs(self._clock_lead - lead) > _CLOCK_STEP_S:
            self._telemetry.on_clock_step()
        readings = [self._receive(message, now, arrival) for message in messages]
        if self.misses_a_gimbal:
            self._telemetry.gimbal.angles = None
            if self._is_due("gimbal", _GIMBAL_MISSED_EVERY_S, now):
                readings.append(GimbalAttitude.unknown(arrival))
        while not self._inbox.empty():
            self._take(*self._inbox.get(), now)
        if self._parameters.is_settled or self._look.is_busy:
            self._look.tick(now, self.may_command)
        if not self.is_replay:
            self._reminder.tick(now)
        self.pilot_status.tick(self.vehicle.heartbeat, now)
        self._transmit(now)
        unwanted = (Fix, BodyAttitude) if self._settings.beside_mavros else ()
        return [r for r in readings if r and not (isinstance(r, unwanted) or self.is_replay)]

    def close(self) -> None:
        """Resumes the mission first, if a look has paused it."""
        self._look.wind_up()
        deadline = time.monotonic() + _RESUMING_S
        while self._look.is_busy and time.monotonic() < deadline:
            self.poll()
        self._reminder.last_words()
        deadline = time.monotonic() + _LAST_WORDS_S
        while self.vehicle.component and self.texts and (now := time.monotonic()) < deadline:
            self._send_text(now)
            self.link.receive(_POLL_S)
        self.link.close()

    def _receive(self, message: Any, now: float, arrival: float) -> Telemetered | None:
        vehicle, was_heard = self.vehicle, self.vehicle.is_heard(now)
        vehicle.on_message(message, now)
        if message.get_type() == "HEARTBEAT":
            if vehicle.sent(message):
                self.texts.on_autopilot(now)
                if not was_heard:  # It may have rebooted, and forgotten the streams.
                    self._due["heartbeat"] = -math.inf
                    self._streams.start_again(now)
                    self._parameters.read_again()
            elif message.type == mavlink.MAV_TYPE_GCS:
                self.texts.on_station(now)
        if message.get_srcSystem() != vehicle.system:
            return None
        is_for_us = getattr(message, "target_component", 0) in (0, self._component)
        self._look.on_message(message, now, is_for_us)
        self._streams.on_message(message)
        if is_for_us:
            self._mission.on_message(message)
        if not vehicle.is_source_of(message):
            return None
        reading = self._telemetry.read(message, arrival)
        # The parameters say whether the angles that the autopilot reports are a servo's.
        is_early = isinstance(reading, GimbalAttitude) and not self._parameters.is_settled
        return None if is_early and vehicle.sent(message) else reading

    def _take(self, notice: Notice, is_from_aircraft: bool, now: float) -> None:
        self.texts.add_notice(notice)
        if not notice.properties.recorded and self._is_due("disk", _DISK_WARNING_EVERY_S, now):
            self.texts.add_warning("Inspection: alerts NOT saved, check the disk")
        if self._settings.closer_look and self.may_command and is_from_aircraft:
            self._looks.offer(notice, now)

    def _refuse(self, name: str, refusal: Refusal) -> None:
        self.texts.add_warning(refusal.text_for(name), mavlink.MAV_SEVERITY_WARNING)

    def _transmit(self, now: float) -> None:
        # A udpout peer, and PX4 on USB, stay silent until they hear from us.
        may_speak = self.vehicle.system or now - self._started > _LISTEN_FIRST_S
        if may_speak and self._is_due("heartbeat", 1.0, now):
            kinds = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID
            self._send(mavlink.MAVLink_heartbeat_message(*kinds, 0, 0, mavlink.MAV_STATE_ACTIVE, 3))
        if not self.vehicle.is_heard(now):
            return
        if not self.is_replay:
            for request in self._requests(now):
                self._send(request)
        self._send_text(now)

    def _requests(self, now: float) -> Iterator[Any]:
        names = self._telemetry.gimbal.parameter_names
        if self._settings.closer_look and (stack := stack_of(self.vehicle.heartbeat)):
            names += stack.battery_parameters
            yield from self._mission.due(now)
        yield from self._parameters.due(names, now)
        yield from self._streams.due(now)

    def _send_text(self, now: float) -> None:
        if text := self.texts.take(now):
            self._send(
                mavlink.MAVLink_statustext_message(text.level, text.words.encode()[:MAX_TEXT_BYTES])
            )

    def _send(self, message: Any) -> None:
        self.link.send(self.vehicle.system or 1, message)

    def _is_due(self, task: str, period_s: float, now: float) -> bool:
        if is_due := now >= self._due[task]:
            self._due[task] = now + period_s
        return is_due
