"""Counts the frames that a camera took and that never arrived, as DDS drops them in silence."""

from collections import deque
from statistics import median_low

_LONGEST_GAP_S = 1.2  # Any longer, and the camera has paused.
_STEPS, _LEAST_STEPS = 31, 5


class DropCounter:
    def __init__(self) -> None:
        self.missing = 0
        self._last = 0.0
        self._steps: deque[float] = deque(maxlen=_STEPS)

    def add(self, stamp: float) -> None:
        step, self._last = stamp - self._last, stamp
        if 0 < step < _LONGEST_GAP_S:
            if len(self._steps) >= _LEAST_STEPS:
                self.missing += max(0, round(step / median_low(self._steps) - 0.25) - 1)
            self._steps.append(step)
