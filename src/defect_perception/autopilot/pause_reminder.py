"""Tells the pilot of a pause of ours that we may not end, even after this process was killed."""

import hashlib
import math
from contextlib import suppress
from pathlib import Path

from defect_perception.autopilot.flight_stacks import is_armed, stack_of
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.text_queue import TextQueue
from defect_perception.autopilot.vehicle import Vehicle
from defect_perception.files import replacing
from defect_perception.resources import cache_folder

_WORDS = "Inspection paused the mission: resume it"
_REPEAT_S, _LISTEN_FIRST_S, _BRAKING_S = 10.0, 2.0, 10.0


class PauseReminder:
    def __init__(self, vehicle: Vehicle, texts: TextQueue, url: str) -> None:
        self._vehicle, self._texts, self._url = vehicle, texts, url
        self._paused_at: float | None = None
        self._due_at = math.inf
        self._has_looked_for_a_note = self._is_inherited = False

    @property
    def is_pending(self) -> bool:
        return self._paused_at is not None

    def note(self, now: float) -> None:
        """Before the pause is sent. Raises an OSError if the disk refuses."""
        self._note.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._note) as partial:
            partial.touch()
        self._paused_at = now

    def forget(self) -> None:
        self._paused_at, self._due_at, self._is_inherited = None, math.inf, False
        self._texts.withdraw(_WORDS)
        with suppress(OSError):
            self._note.unlink()

    def begin(self, now: float) -> None:
        """From now on only the pilot may end the pause."""
        self._due_at = now if self.is_pending else math.inf

    def tick(self, now: float) -> None:
        vehicle = self._vehicle
        if not vehicle.is_heard(now):
            return
        if not self._has_looked_for_a_note:
            self._has_looked_for_a_note = True
            with suppress(OSError):
                if self._note.exists():
                    self._paused_at, self._due_at = now, now + _LISTEN_FIRST_S
                    self._is_inherited = True
        if self._paused_at is None or self._due_at == math.inf:
            return
        if self._is_over(now - self._paused_at, now):
            if self._is_inherited and is_armed(vehicle.heartbeat):
                self._texts.add_warning("Camera may still point at a defect")
            self.forget()
        elif now >= self._due_at:
            self._due_at = now + _REPEAT_S
            self._texts.add_warning(_WORDS, mavlink.MAV_SEVERITY_CRITICAL)

    def last_words(self) -> None:
        if self.is_pending:
            self._texts.add_warning(_WORDS, mavlink.MAV_SEVERITY_CRITICAL)

    @property
    def _note(self) -> Path:
        aircraft = hashlib.sha256(f"{self._url} {self._vehicle.system}".encode()).hexdigest()
        return cache_folder() / f"paused-{aircraft[:16]}"

    def _is_over(self, age_s: float, now: float) -> bool:
        vehicle, heartbeat = self._vehicle, self._vehicle.heartbeat
        stack = stack_of(heartbeat)
        if not (stack and is_armed(heartbeat) and heartbeat.custom_mode == stack.paused_mode):
            return True
        if stack.hides_a_pause and vehicle.mission_state:
            is_running = vehicle.mission_state != mavlink.MISSION_STATE_PAUSED
            return is_running and vehicle.is_moving(now)
        return age_s > _BRAKING_S and vehicle.is_moving(now)
