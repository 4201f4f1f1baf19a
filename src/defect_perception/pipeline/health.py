"""How the live pipeline is doing."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from statistics import median, median_low

from defect_perception.errors import InputError

_RATE_WINDOW_S = 2.0
_SILENT_AFTER_S, _SILENT_AFTER_GAPS, _LONGEST_GAP_S = 1.3, 2.0, 15.0
_STUCK_AFTER_S, _STUCK_AFTER_FRAMES = 1.3, 5.0
_FAULT_SHOWN_S = 3.0
_REPEAT_FAULT_AFTER_S = 60.0
_REMEMBERED_FAULTS = 20
_JUDGED_FRAMES = 10


class Health:
    def __init__(self) -> None:
        self.answered = 0
        self.failed = 0
        self.frame_age_s = math.nan
        self._answered_at: deque[float] = deque(maxlen=1000)
        self._fault = "", -math.inf
        self._reported_at: dict[str, float] = {}
        self._busy_since: float | None = None
        self._durations: deque[float] = deque([0.0], maxlen=9)
        self._failing_since: float | None = None
        self._failures: deque[bool] = deque(maxlen=_JUDGED_FRAMES)

    @contextmanager
    def working(self) -> Iterator[None]:
        self._busy_since = started = time.monotonic()
        try:
            yield
        except InputError:  # The camera's fault, which no restart mends.
            raise
        except Exception:
            self._failing_since = self._failing_since or started
            raise
        else:
            self._failing_since = None
            self._failures.append(False)
            self._durations.append(time.monotonic() - started)
        finally:
            self._busy_since = None

    @property
    def stuck_for_s(self) -> float:
        """How much longer the frame in hand has taken than any should."""
        patience = max(_STUCK_AFTER_S, _STUCK_AFTER_FRAMES * median(self._durations.copy()))
        since = self._busy_since
        return max(0.0, time.monotonic() - since - patience) if since else 0.0

    @property
    def failing_for_s(self) -> float:
        since = self._failing_since
        return max(0.0, self._fault[1] - since) if since else 0.0

    def frame_answered(self, age_s: float) -> None:
        self.answered += 1
        self.frame_age_s = age_s
        self._answered_at.append(time.monotonic())

    def frame_failed(self, cause: str) -> bool:
        """Says whether the cause is worth a message: a camera repeats its fault in every frame."""
        now = time.monotonic()
        self.failed += 1
        self._failures.append(True)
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
    def mostly_fails(self) -> bool:
        return bool(self.fault) and 2 * sum(self._failures.copy()) >= _JUDGED_FRAMES

    @property
    def is_silent(self) -> bool:
        """A camera that takes a still every few seconds is not silent between them."""
        recent = list(self._answered_at)[-6:]
        gaps = [b - a for a, b in pairwise(recent) if b - a < _LONGEST_GAP_S]
        patience = max(_SILENT_AFTER_S, _SILENT_AFTER_GAPS * median_low(gaps or [0.0]))
        return not recent or time.monotonic() - recent[-1] > patience

    @property
    def rate_hz(self) -> float:
        since = time.monotonic() - _RATE_WINDOW_S
        return sum(moment > since for moment in list(self._answered_at)) / _RATE_WINDOW_S
