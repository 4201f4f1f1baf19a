"""Offline, each core decodes and detects its own frame, which beats sharing one among all."""

import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import cv2

from defect_perception.frame import Frame
from defect_perception.inference.models import Models
from defect_perception.pictures import DecodedOnce
from defect_perception.pipeline.pipeline import Analysis, Pipeline
from defect_perception.settings import Settings

_MOST_WORKERS = 8
_MOST_ON_A_GPU = 3  # Enough for one to compute while the others decode and copy.
_FRAMES_AHEAD_PER_WORKER, _MOST_EVENTS_AHEAD = 3, 5000

Other = TypeVar("Other")


class WorkerPool:
    def __init__(self, settings: Settings, log: Callable[[str], None], frames: int | None) -> None:
        count = settings.threads or min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
        count = min(count, frames or count)
        self.pipeline = Pipeline(settings, log, threads=int(count > 1))
        if self.pipeline.models.is_on_gpu:
            count = min(count, _MOST_ON_A_GPU)
        self._count, self._idle = count, queue.SimpleQueue[Models]()
        self._idle.put(self.pipeline.models)
        for _ in range(count - 1):
            cv2.setNumThreads(1)
            alone = settings.model_copy(update={"threads": 1})
            self._idle.put(Models(alone, lambda _: None, is_extra_worker=True))

    def ahead(
        self,
        events: Iterable[Frame | Other],
        min_score: float,
        known: Callable[[Frame], Analysis | None],
    ) -> Iterator[tuple[Frame, "Future[Analysis]"] | tuple[Other, None]]:
        """The events in their order, each frame with its analysis."""
        waiting: deque[tuple[Frame, Future[Analysis]] | tuple[Other, None]] = deque()
        frames, most = 0, self._count * _FRAMES_AHEAD_PER_WORKER
        with ThreadPoolExecutor(self._count) as pool:
            for event in events:
                if isinstance(event, Frame):
                    frame = replace(event, picture=DecodedOnce(event.picture))
                    job = pool.submit(self._analyse, frame, min_score, known(frame))
                    waiting.append((frame, job))
                    frames += 1
                else:
                    waiting.append((event, None))
                while frames > most or len(waiting) > _MOST_EVENTS_AHEAD:
                    frames -= waiting[0][1] is not None
                    yield waiting.popleft()
            yield from waiting

    def _analyse(self, frame: Frame, min_score: float, known: Analysis | None) -> Analysis:
        models = self._idle.get()
        try:
            return known or self.pipeline.analyse(frame, models, min_score=min_score)
        finally:
            self._idle.put(models)
