"""Texts on their way to the pilot: the worst first, within a budget, and again if maybe lost."""

import itertools
import math
from collections import deque
from collections.abc import Hashable
from typing import NamedTuple

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.notice import Notice
from defect_perception.autopilot.vehicle import SILENCE_S

# Both stock stations show WARNING or worse prominently, and QGroundControl speaks all three.
_LEVELS = {
    "critical": mavlink.MAV_SEVERITY_ERROR,
    "serious": mavlink.MAV_SEVERITY_WARNING,
    "minor": mavlink.MAV_SEVERITY_NOTICE,
}
_FRAMING_BYTES = 13  # MAVLink 2's header and checksum, and the severity.
_REMEMBERED = 20_000


class Text(NamedTuple):
    level: int  # A MAV_SEVERITY: lower is worse.
    order: int
    key: Hashable
    words: str


class TextQueue:
    def __init__(self, bytes_per_second: float) -> None:
        self._bytes_per_second = bytes_per_second
        self._free_at = -math.inf
        self._order = itertools.count()
        self._waiting: dict[Hashable, Text] = {}
        self._latest: dict[Hashable, Text] = {}
        self._notices: dict[Hashable, Notice] = {}
        self._sent_keys: set[Hashable] = set()
        self._unconfirmed: dict[str, deque[Text]] = {}
        self._heard_at: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add_notice(self, notice: Notice) -> None:
        key, earlier = notice.key, self._notices.get(notice.key)
        if earlier and notice.properties.revision < earlier.properties.revision:
            return
        if notice.properties.status != "active" and key not in self._sent_keys:
            self._waiting.pop(key, None)  # The pilot never heard of it.
        elif key in self._waiting or not earlier or notice.corrects(earlier):
            self._add(key, _LEVELS[notice.properties.severity], notice.text())
        else:
            return
        self._notices[key] = notice

    def add_warning(self, words: str) -> None:
        """About the inspection itself. It goes ahead of all alerts."""
        self._add(words, mavlink.MAV_SEVERITY_ERROR, words, ahead=True)

    def on_heartbeat(self, peer: str, now: float) -> None:
        """STATUSTEXT has no receipt. So when a peer returns, what it may have missed goes again."""
        unconfirmed = self._unconfirmed.setdefault(peer, deque(maxlen=_REMEMBERED))
        if now - self._heard_at.get(peer, now) >= SILENCE_S:
            for text in unconfirmed:
                self._waiting[text.key] = self._latest[text.key]
        unconfirmed.clear()
        self._heard_at[peer] = now

    def take(self, now: float) -> Text | None:
        """The text to send now, if the budget allows one."""
        if not self._waiting or now < self._free_at:
            return None
        text = min(self._waiting.values())
        del self._waiting[text.key]
        self._free_at = now + (len(text.words.encode()) + _FRAMING_BYTES) / self._bytes_per_second
        self._sent_keys.add(text.key)
        for unconfirmed in self._unconfirmed.values():
            unconfirmed.append(text)
        return text

    def _add(self, key: Hashable, level: int, words: str, ahead: bool = False) -> None:
        order = self._waiting[key].order if key in self._waiting else next(self._order)
        order = order - 2**62 if ahead and order >= 0 else order
        self._waiting[key] = self._latest[key] = Text(level, order, key, words)
