"""How the live pipeline is doing."""

import math
import time
from collections import deque

_RATE_WINDOW_S = 2.0
_SILENT_AFTER_S = 2.0
_FAULT_SHOWN_S = 3.0
_REPEAT_FAULT_AFTER_S = 60.0
_REMEMBERED_FAULTS = 20


class Health:
    def __init__(self) -> None:
        self.answered = 0
        self.failed = 0
        self.frame_age_s = math.nan
        self._answered_at: deque[float] = deque(maxlen=1000)
        self._fault = "", -math.inf
        self._reported_at: dict[str, float] = {}

    def frame_answered(self, age_s: float) -> None:
        self.answered += 1
        self.frame_age_s = age_s
        self._answered_at.append(time.monotonic())

    def frame_failed(self, cause: str) -> bool:
        """Says whether the cause is worth a message: a camera repeats its fault in every frame."""
        now = time.monotonic()
        self.failed += 1
        self._fault = cause, now
        recent = {c: t for c, t in self._reported_at.items() if now - t < _REPEAT_FAULT_AFTER_S}
        is_news = cause not in recent and len(recent) < _REMEMBERED_FAULTS
        self._reported_at = recent | {cause: now} if is_news else recent
        return is_news

    @property
    def fault(self) -> str:
        cause, when = self._fault
        return cause if time.monotonic() - when < _FAULT_SHOWN_S else ""

    @property
    def is_silent(self) -> bool:
        return not self._answered_at or time.monotonic() - self._answered_at[-1] > _SILENT_AFTER_S

    @property
    def rate_hz(self) -> float:
        since = time.monotonic() - _RATE_WINDOW_S
        return sum(moment > since for moment in list(self._answered_at)) / _RATE_WINDOW_S
