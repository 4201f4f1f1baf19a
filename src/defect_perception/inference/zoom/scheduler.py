"""The only thing that live zoom adds: a budget of time."""

import math
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from defect_perception.inference.steps import Steps, finish

T = TypeVar("T")

_ALONE_AFTER_S = 0.4
# Zoom takes most of the time in which no frame waits. Alerts rest on it, so it never gets none.
_OF_THE_SPARE, _MARGIN_S, _LEAST_SHARE = 0.9, 0.004, 0.35


class CropScheduler(Generic[T]):
    """Zooms on one frame at a time, in slices between the later ones, and then on the newest."""

    def __init__(self, share: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._share, self._clock = share, clock
        self._job: Steps[T] | None = None
        self._arrived_at = self._idle_since = -math.inf
        self._credit_s = self._spent_s = 0.0

    @property
    def is_idle(self) -> bool:
        return self._job is None

    def arrive(self) -> bool:
        """Notes a new frame. Says whether there was so long a wait that it need not be hurried."""
        now = self._clock()
        gap_s, self._arrived_at = min(now - self._arrived_at, _ALONE_AFTER_S), now
        waited_s = now - self._idle_since
        spare_s = _OF_THE_SPARE * (self._spent_s + waited_s) - _MARGIN_S
        earned_s = min(self._share * gap_s, max(spare_s, _LEAST_SHARE * gap_s))
        self._credit_s, self._spent_s = min(self._credit_s, 0) + earned_s, 0.0
        return waited_s > _ALONE_AFTER_S

    def spend(self, newest: Steps[T]) -> tuple[list[T], bool]:
        """What is finished with the time that this frame has earned, and whether `newest` began."""
        done, is_begun = [], False
        deadline = (began := self._clock()) + self._credit_s
        while self._clock() < deadline and not (is_begun and self.is_idle):
            if self._job is None:
                self._job, is_begun = newest, True
            job, self._job = self._job, None  # One that raises is given up.
            try:
                next(job)
                self._job = job
            except StopIteration as end:
                done.append(end.value)
        self._idle_since = self._clock()
        self._credit_s, self._spent_s = deadline - self._idle_since, self._idle_since - began
        return done, is_begun

    def finish(self, *more: Steps[T]) -> list[T]:
        """The job in hand and these, however long they take."""
        jobs, self._job = filter(None, (self._job, *more)), None
        done = list(map(finish, jobs))
        self._idle_since = self._clock()
        return done
