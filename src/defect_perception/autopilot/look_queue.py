"""The defects that wait for a closer look, and the time that each tower has left for them."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from enum import Enum
from typing import NamedTuple

from defect_perception.autopilot.notice import Notice, horizontal_distance
from defect_perception.autopilot.telemetry import Telemetry
from defect_perception.geometry.geodesy import Geodetic

# A closer look is only for a defect that was found just now, and is near.
_WITHIN_S, _WITHIN_M = 20.0, 60.0
_ONE_TOWER_M = 25.0  # Without a list of towers.


class Refusal(Enum):
    """Why a defect gets no look, in the pilot's words."""

    LEFT_BEHIND = "too late, or too far"
    NO_TIME_LEFT = "this tower's time is up"
    NO_BATTERY_ACTION = "no low-battery action is set"
    BATTERY_ACTION_UNKNOWN = "cannot read battery failsafe"
    TRIGGERING = "the mission is taking photos"
    MISSION_UNKNOWN = "cannot read the mission"
    CANNOT_NOTE = "cannot write to the disk"

    def text_for(self, name: str) -> str:
        return f"{name} no look: {self.value}"


class Target(NamedTuple):
    name: str
    above_sea: Geodetic
    tower: Hashable


class LookQueue:
    def __init__(
        self,
        telemetry: Telemetry,
        clock: Callable[[], float],
        started: float,
        limit_s: float,
        refuse: Callable[[str, Refusal], None],
    ) -> None:
        """`clock` is that of the stamps. `started`, like every `now`, is on the steady one."""
        self._telemetry, self._clock, self._started = telemetry, clock, started
        self._limit_s, self._refuse = limit_s, refuse
        self._waiting: dict[tuple[str, str], Notice] = {}
        self._had_their_turn: set[tuple[str, str]] = set()
        self._spent_s: dict[Hashable, float] = defaultdict(float)  # By inspection and tower.
        self._unlisted_towers: list[Geodetic] = []

    def __len__(self) -> int:
        return len(self._waiting)

    def offer(self, notice: Notice, now: float) -> None:
        """A revision takes the place of the alert that waits, or takes it out."""
        if notice.key not in self._had_their_turn and self._place_if_due(notice, now):
            self._waiting[notice.key] = notice
        else:
            self._waiting.pop(notice.key, None)

    def take(self, needed_s: float, now: float) -> Target | None:
        """The first one that is still due, and whose tower has the time."""
        while self._waiting:
            notice = self._waiting.pop(next(iter(self._waiting)))
            self._had_their_turn.add(notice.key)
            if not (place := self._place_if_due(notice, now)):
                self._refuse(notice.id, Refusal.LEFT_BEHIND)
                continue
            above_sea = place._replace(height=place.height - self._telemetry.sea_level_m)
            target = Target(notice.id, above_sea, self._tower_of(notice, place))
            if self.time_left_s(target) >= needed_s:
                return target
            self._refuse(notice.id, Refusal.NO_TIME_LEFT)
        return None

    def clear(self, refusal: Refusal | None = None) -> None:
        """With a refusal the pilot is told, and a revision does not bring them back."""
        if refusal:
            self._had_their_turn.update(self._waiting)
            for notice in self._waiting.values():
                self._refuse(notice.id, refusal)
        self._waiting.clear()

    def time_left_s(self, target: Target) -> float:
        return self._limit_s - self._spent_s[target.tower]

    def charge(self, target: Target, seconds: float) -> None:
        self._spent_s[target.tower] += seconds

    def _place_if_due(self, notice: Notice, now: float) -> Geodetic | None:
        place, fix, about = notice.place, self._telemetry.last_fix, notice.properties
        if not (place and fix and about.first_seen and about.status == "active"):
            return None
        moments = (about.first_seen.timestamp() - self._telemetry.to_utc_s, fix.stamp)
        is_fresh = all(abs(self._clock() - moment) <= _WITHIN_S for moment in moments)
        # Alerts from before our start come again, latched, and may have had their look.
        is_fresh &= self._clock() - moments[0] < now - self._started
        is_near = horizontal_distance(place, fix.place) <= _WITHIN_M
        return place if is_fresh and is_near and math.isfinite(place.height) else None

    def _tower_of(self, notice: Notice, place: Geodetic) -> Hashable:
        about, known = notice.properties, self._unlisted_towers
        if about.tower:
            return about.inspection, about.tower
        near = next((x for x in known if horizontal_distance(x, place) < _ONE_TOWER_M), None)
        if near is None:
            known.append(place)
        return about.inspection, near or place
