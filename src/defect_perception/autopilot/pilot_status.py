"""Tells the pilot whether the inspection runs, because silence looks like a sound line."""

import math
from collections.abc import Iterable
from enum import Enum
from typing import Any

from defect_perception.autopilot.flight_stacks import is_armed, is_homeward
from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.notice import MAX_TEXT_BYTES
from defect_perception.autopilot.text_queue import TextQueue
from defect_perception.pipeline.status import InspectionStatus

_SILENT_AFTER_S, _START_S = 1.4, 20.0
_STEADY_S, _REPEAT_S = 1.0, 60.0
_SEEN_POORLY, _AND_MORE = "Seen poorly: ", " ..."
_MOST_TOWER_TEXTS = 4


class _State(Enum):
    READY = "Inspection READY"
    NOT_READY = "Inspection NOT READY"
    WARNING = "Inspection WARNING"
    STOPPED = "Inspection STOPPED"
    ENDED = "Inspection ENDED"


class PilotStatus:
    def __init__(self, texts: TextQueue, now: float) -> None:
        self._texts, self._started = texts, now
        self._heard: tuple[InspectionStatus, float] | None = None
        self._has_detected = self._was_ready = self._was_armed = self._was_homeward = False
        self._news, self._told = ("", now), ("", now)  # Each with since when.
        self._towers_told: set[str] = set()
        self._stopped_at: float | None = None  # In the air.

    def hear(self, condition: InspectionStatus, now: float) -> None:
        """May be called from another thread."""
        self._heard = condition, now

    def silence(self, now: float) -> str:
        if not self._heard:
            return "perception has not started" if now - self._started > _START_S else ""
        # One that cannot start is silent between its attempts.
        patience = _START_S if self._heard[0].is_starting else _SILENT_AFTER_S
        return "perception is silent" if now - self._heard[1] > patience else ""

    def tick(self, heartbeat: Any, now: float) -> None:
        armed = bool(heartbeat) and is_armed(heartbeat)
        state, words = self._state(armed, now)
        if words != self._news[0]:
            self._news = words, now
        if armed and not self._was_armed:
            self._told = "", -math.inf
        is_well = state in (_State.READY, _State.ENDED)
        is_overdue = not is_well and now - self._told[1] > _REPEAT_S
        is_steady = now - self._news[1] >= _STEADY_S or state == _State.STOPPED
        if words and is_steady and (words != self._told[0] or is_overdue):
            self._told = words, now
            level = mavlink.MAV_SEVERITY_NOTICE if is_well else mavlink.MAV_SEVERITY_ERROR
            self._texts.add_warning(words, level, key="condition")
        self._tell_of_a_gap(armed and state == _State.STOPPED, now)

        poor = self._heard[0].seen_poorly if self._heard else {}
        homeward = bool(heartbeat) and is_homeward(heartbeat)
        self._towers_told -= {name for name, left in poor.items() if not left}
        if (homeward and not self._was_homeward) or (self._was_armed and not armed):
            self._name_towers(poor)
        else:
            self._name_towers(n for n, left in poor.items() if left and n not in self._towers_told)
        self._was_armed, self._was_homeward = armed, homeward

    def _state(self, armed: bool, now: float) -> tuple[_State | None, str]:
        """With its words."""
        condition = self._heard[0] if self._heard else None
        if condition and condition.has_ended and not armed:  # No stretch of the line is missed.
            return _State.ENDED, _State.ENDED.value
        if silence := self.silence(now):
            condition = InspectionStatus(is_detecting=False, problem=silence)
        if condition is None:
            return None, ""
        self._has_detected |= condition.is_detecting
        self._was_ready |= not condition.problem
        if not condition.problem:
            return _State.READY, _State.READY.value
        state = _State.WARNING if self._was_ready else _State.NOT_READY
        if self._has_detected and not condition.is_detecting:
            state = _State.STOPPED
        return state, f"{state.value}: {condition.problem}"

    def _tell_of_a_gap(self, is_stopped: bool, now: float) -> None:
        """A pilot whose link was down meanwhile would otherwise hear only READY."""
        if is_stopped and self._stopped_at is None:
            self._stopped_at = now - _SILENT_AFTER_S
        elif not is_stopped and self._stopped_at is not None:
            words = f"Inspection missed {now - self._stopped_at:.0f} s: fly that again"
            self._texts.add_warning(words)
            self._stopped_at = None

    def _name_towers(self, names: Iterable[str]) -> None:
        new = list(names)
        self._towers_told.update(new)
        unread = self._heard[0].unread_strings if self._heard else {}
        counted = (f"{x} ({unread[x]} unread)" if x in unread else x for x in new)
        for text in tower_texts(counted):
            self._texts.add_warning(text, mavlink.MAV_SEVERITY_WARNING)


def tower_texts(names: Iterable[str]) -> list[str]:
    """As few as hold them, with no name broken over two."""
    texts: list[str] = []
    for name in ("".join(filter(str.isprintable, each)) for each in names):
        if texts and len(f"{texts[-1]}, {name}{_AND_MORE}".encode()) <= MAX_TEXT_BYTES:
            texts[-1] += f", {name}"
        elif len(texts) < _MOST_TOWER_TEXTS:
            texts.append(_SEEN_POORLY + name)
        else:
            texts[-1] += _AND_MORE
            break
    return texts
