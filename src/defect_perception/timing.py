"""Keeps the recent durations of named stages."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

_REMEMBERED = 100


class StageTimer:
    def __init__(self) -> None:
        self._seconds: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[name].append(time.perf_counter() - started)

    def medians_ms(self) -> dict[str, float]:
        # Copies, because another thread may be timing a stage meanwhile.
        recent = {name: list(seconds) for name, seconds in list(self._seconds.items())}
        return {name: 1000 * median(seconds) for name, seconds in recent.items() if seconds}
