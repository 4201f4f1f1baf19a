"""Everything that passes between the inspection and the autopilot, on one thread."""

import math
import queue
import time
from collections.abc import Callable
from typing import Any

from defect_perception.autopilot.closer_look import CloserLook
from defect_perception.autopilot.link import Link, mavlink
from defect_perception.autopilot.notice import MAX_TEXT_BYTES, Notice, horizontal_distance
from defect_perception.autopilot.pilot_status import PilotStatus
from defect_perception.autopilot.telemetry import STREAMS, Telemetry
from defect_perception.autopilot.text_queue import TextQueue
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.geometry.poses import BodyAttitude, Fix
from defect_perception.geometry.readings import Telemetered
from defect_perception.settings import MavlinkSettings

_COMPONENT = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER
_COMPONENT_BESIDE_MAVROS = mavlink.MAV_COMP_ID_ONBOARD_COMPUTER2
_POLL_S = 0.02
_LISTEN_FIRST_S = _LAST_WORDS_S = 2.0
_ASK_AGAIN_S, _CLOCK_STEP_S = 5.0, 0.15
_DISK_WARNING_EVERY_S = 60.0
# A closer look is only for a defect that was found just now, and is near.
_LOOK_WITHIN_S, _LOOK_WITHIN_M = 20.0, 60.0


class Bridge:
    def __init__(self, settings: MavlinkSettings, clock: Callable[[], float] = time.time) -> None:
        """`clock` stamps the poses. Timeouts run on the steady clock, whatever it does."""
        self._settings, self._clock = settings, clock
        self._component = _COMPONENT_BESIDE_MAVROS if settings.beside_mavros else _COMPONENT
        self.link = Link(settings.url, self._component)
        self.vehicle = Vehicle(settings.system_id)
        self.texts = TextQueue(settings.text_bytes_per_s)
        self.is_replay = False  # Then the poses are the bag's, and not even a stream is requested.
        self.may_command = True
        self._telemetry = Telemetry(settings.gimbal_yaw)
        self._look = CloserLook(self.vehicle, self._send, self.texts.add_warning, settings.settle_s)
        self._looked_at: set[tuple[str, str]] = set()
        self._inbox: queue.SimpleQueue[Notice] = queue.SimpleQueue()
        self._due = dict.fromkeys(("heartbeat", "streams", "disk"), -math.inf)
        self._attitude_at = -math.inf
        self._started = time.monotonic()
        self._clock_lead = 0.0
        self.pilot_status = PilotStatus(self.texts, self._started)

    def submit(self, notice: Notice) -> None:
        """May be called from another thread."""
        self._inbox.put(notice)

    def poll(self) -> list[Telemetered]:
        """One turn of receiving and sending. Returns the poses to publish."""
        messages = self.link.receive(_POLL_S)
        now, arrival = time.monotonic(), self._clock()
        lead, self._clock_lead = self._clock_lead, arrival - now
        if abs(self._clock_lead - lead) > _CLOCK_STEP_S:
            self._telemetry.on_clock_step()
        readings = [self._receive(message, now, arrival) for message in messages]
        while not self._inbox.empty():
            self._take(self._inbox.get(), now)
        if not self.may_command:
            self._look.interrupt()
        self._look.tick(now)
        self.pilot_status.tick(self.vehicle.heartbeat, now)
        self._transmit(now)
        unwanted = (Fix, BodyAttitude) if self._settings.beside_mavros else ()
        return [r for r in readings if r and not (isinstance(r, unwanted) or self.is_replay)]

    def close(self) -> None:
        self._look.close()
        deadline = time.monotonic() + _LAST_WORDS_S
        while self.vehicle.component and self.texts and (now := time.monotonic()) < deadline:
            self._send_text(now)
            time.sleep(_POLL_S)
        self.link.close()

    def _receive(self, message: Any, now: float, arrival: float) -> Telemetered | None:
        vehicle, kind = self.vehicle, message.get_type()
        if kind == "HEARTBEAT":
            was_heard = vehicle.is_heard(now)
            vehicle.on_heartbeat(message, now)
            if vehicle.sent(message):
                self.texts.on_autopilot(now)
                if not was_heard:  # It may have rebooted, and forgotten the streams.
                    self._due["streams"] = self._due["heartbeat"] = self._attitude_at = -math.inf
            elif message.type == mavlink.MAV_TYPE_GCS:
                self.texts.on_station(now)
        if message.get_srcSystem() != vehicle.system:
            return None
        if getattr(message, "target_component", 0) in (0, self._component):
            self._look.on_message(message)
        if not vehicle.is_source_of(message):
            return None
        if kind == "ATTITUDE" and self._due["streams"] > -math.inf:
            self._attitude_at = now
        if kind == "GLOBAL_POSITION_INT":
            vehicle.speed = math.hypot(message.vx, message.vy, message.vz) / 100
        return self._telemetry.read(message, arrival)

    def _take(self, notice: Notice, now: float) -> None:
        self.texts.add_notice(notice)
        if not notice.properties.recorded and self._is_due("disk", _DISK_WARNING_EVERY_S, now):
            self.texts.add_warning("Inspection: alerts NOT saved, check the disk")
        if self._settings.closer_look and self.may_command and notice.key not in self._looked_at:
            self._consider_a_look(notice, now)

    def _consider_a_look(self, notice: Notice, now: float) -> None:
        place, fix, about = notice.place, self._telemetry.last_fix, notice.properties
        if not (place and fix and about.first_seen and about.status == "active"):
            return
        moments = (about.first_seen.timestamp() - self._telemetry.to_utc_s, fix.stamp)
        is_fresh = all(abs(self._clock() - moment) <= _LOOK_WITHIN_S for moment in moments)
        # Alerts from before our start come again, latched, and may have had their look.
        is_fresh &= self._clock() - moments[0] < now - self._started
        is_near = horizontal_distance(place, fix.place) <= _LOOK_WITHIN_M
        if is_fresh and is_near and math.isfinite(place.height):
            above_sea = place._replace(height=place.height - self._telemetry.sea_level_m)
            if self._look.start(notice.id, above_sea, now):
                self._looked_at.add(notice.key)

    def _transmit(self, now: float) -> None:
        # A udpout peer, and PX4 on USB, stay silent until they hear from us.
        may_speak = self.vehicle.system or now - self._started > _LISTEN_FIRST_S
        if may_speak and self._is_due("heartbeat", 1.0, now):
            kinds = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID
            self._send(mavlink.MAVLink_heartbeat_message(*kinds, 0, 0, mavlink.MAV_STATE_ACTIVE, 3))
        if not self.vehicle.is_heard(now):
            return
        lacks_streams = now - self._attitude_at > _ASK_AGAIN_S and not self.is_replay
        if lacks_streams and self._is_due("streams", _ASK_AGAIN_S, now):
            for message_id, rate_hz in STREAMS.items():
                command = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
                self._send(self.vehicle.command(command, message_id, 1e6 / rate_hz))
        self._send_text(now)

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
