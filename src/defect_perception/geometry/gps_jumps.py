"""Notices a position that moves as no aircraft can. Nobody knows on which side it was right."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np

from defect_perception.arrays import Floats

_LEAST_JUMP_M, _ACCELERATION, _STAMP_JITTER_S = 1.0, 15.0, 0.1
_IN_SIGMAS, _IN_USUAL_SURPRISES = 2.5, 6.0
_GAP_S = (0.01, 1.5)
_LEAST_STEPS = 3
_SETTLE_S, _DOUBTED_S = 2.0, 120.0


class Jump(NamedTuple):
    start: float  # The stamps of the fixes on either side.
    end: float
    metres: float
    offset: Floats  # That all jumps so far add up to.
    gps_epoch: int

    def is_settling(self, stamp: float) -> bool:
        return stamp < self.end + _SETTLE_S

    def extra_sigma_m(self, stamp: float) -> float:
        """A sigma that covers the other side of the jump."""
        return math.hypot(*self.offset) / 2 if stamp < self.end + _DOUBTED_S else 0.0


class GpsJumps:
    def __init__(self) -> None:
        self._jumps: deque[Jump] = deque(maxlen=100)
        self._last: tuple[float, Floats, float] | None = None
        self._velocity: Floats | None = None
        self._surprises: deque[float] = deque(maxlen=25)

    def add(self, stamp: float, position: Floats, sigma_m: float) -> None:
        then, before, sigma_before = self._last or (-math.inf, position, sigma_m)
        if abs(gap := stamp - then) < _GAP_S[0]:
            return
        self._last, velocity = (stamp, position, sigma_m), self._velocity
        if not 0 < gap <= _GAP_S[1]:
            self._velocity = None
            if gap < -_GAP_S[1]:  # Another clock.
                self._jumps.clear()
            return
        self._velocity = (position - before) / gap
        if velocity is None:
            return
        surprise = position - before - velocity * gap
        metres = math.hypot(*surprise)
        usual = median(self._surprises) if len(self._surprises) >= _LEAST_STEPS else math.inf
        possible = _LEAST_JUMP_M + _ACCELERATION * gap**2 + _STAMP_JITTER_S * math.hypot(*velocity)
        self._surprises.append(metres)
        if metres > max(possible, _IN_SIGMAS * sigma_m, _IN_USUAL_SURPRISES * usual):
            self._velocity = None
            last = self.last_by(stamp)
            offset = surprise + (last.offset if last and last.extra_sigma_m(stamp) else 0)
            if sigma_m < sigma_before / 2:  # It has got its corrections, and is right now.
                offset = np.zeros(3)
            self._jumps.append(Jump(then, stamp, metres, offset, last.gps_epoch + 1 if last else 1))

    def last_by(self, stamp: float) -> Jump | None:
        return next((jump for jump in reversed(self._jumps) if jump.start < stamp), None)
