"""Texts on their way to the pilot: the worst first, within a budget, and again if maybe lost."""

import itertools
import math
from collections.abc import Hashable
from typing import NamedTuple

from defect_perception.autopilot.link import mavlink
from defect_perception.autopilot.notice import Notice

# Both stock stations show WARNING or worse prominently, and QGroundControl speaks all three.
_LEVELS = {
    "critical": mavlink.MAV_SEVERITY_ERROR,
    "serious": mavlink.MAV_SEVERITY_WARNING,
    "minor": mavlink.MAV_SEVERITY_NOTICE,
}
_FRAMING_BYTES = 13  # MAVLink 2's header and checksum, and the severity.
_MISSED_BEAT_S = 1.6  # Heartbeats come once a second.


class Text(NamedTuple):
    level: int  # A MAV_SEVERITY: lower is worse.
    order: int
    key: Hashable
    words: str


class _Peer:
    def __init__(self) -> None:
        self.is_known = False
        self.heard_at = math.inf
        self.unconfirmed: set[Hashable] = set()  # What was sent since.


class TextQueue:
    def __init__(self, bytes_per_second: float) -> None:
        self._bytes_per_second = bytes_per_second
        self._free_at = -math.inf
        self._order = itertools.count()
        self._waiting: dict[Hashable, Text] = {}
        self._latest: dict[Hashable, Text] = {}
        self._notices: dict[Hashable, Notice] = {}
        self._sent_keys: set[Hashable] = set()
        self._autopilot, self._station = _Peer(), _Peer()

    def __len__(self) -> int:
        return len(self._waiting)

    def add_notice(self, notice: Notice) -> None:
        key, earlier = notice.key, self._notices.get(notice.key)
        if earlier and notice.properties.revision < earlier.properties.revision:
            return
        if notice.properties.earlier_flight:
            self._sent_keys.add(key)
        elif notice.properties.status != "active" and key not in self._sent_keys:
            self._waiting.pop(key, None)  # The pilot never heard of it.
        elif key in self._waiting or not earlier or notice.corrects(earlier):
            self._add(key, _LEVELS[notice.properties.severity], notice.text())
        else:
            return
        self._notices[key] = notice

    def add_warning(
        self, words: str, level: int = mavlink.MAV_SEVERITY_ERROR, key: str = ""
    ) -> None:
        """About the inspection itself. It leads its level, and replaces one with the same key."""
        self._add(key or words, level, words, ahead=True)

    def withdraw(self, key: Hashable) -> None:
        """For a warning that would now mislead."""
        self._waiting.pop(key, None)
        for peer in (self._autopilot, self._station):
            peer.unconfirmed.discard(key)

    def on_autopilot(self, now: float) -> None:
        """STATUSTEXT has no receipt. So when a peer returns, what it may have missed goes again."""
        if not self._autopilot.is_known:
            self._station.heard_at = now  # One that first shows much later has missed things too.
        if self._hear(self._autopilot, now) and self._station.is_known:
            # Its heartbeat is about to return too. Wait, or everything would be sent twice.
            self._free_at = max(self._free_at, now + _MISSED_BEAT_S)

    @property
    def has_heard_a_station(self) -> bool:
        return self._station.is_known

    def on_station(self, now: float) -> None:
        self._hear(self._station, now)

    def _hear(self, peer: _Peer, now: float) -> bool:
        if has_returned := now - peer.heard_at >= _MISSED_BEAT_S:
            self._waiting |= {key: self._latest[key] for key in peer.unconfirmed}
        peer.unconfirmed.clear()
        peer.heard_at, peer.is_known = now, True
        return has_returned

    def take(self, now: float) -> Text | None:
        """The text to send now, if the budget allows one."""
        if not self._waiting or now < self._free_at:
            return None
        text = min(self._waiting.values())
        del self._waiting[text.key]
        self._free_at = now + (len(text.words.encode()) + _FRAMING_BYTES) / self._bytes_per_second
        self._sent_keys.add(text.key)
        for peer in (self._autopilot, self._station):
            peer.unconfirmed.add(text.key)
        return text

    def _add(self, key: Hashable, level: int, words: str, ahead: bool = False) -> None:
        order = self._waiting[key].order if key in self._waiting else next(self._order)
        order = order - 2**62 if ahead and order >= 0 else order
        self._waiting[key] = self._latest[key] = Text(level, order, key, words)
