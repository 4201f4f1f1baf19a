"""Alerts on people. They move, so they get no position, and nobody is followed or pictured."""

import math
from collections import defaultdict, deque
from collections.abc import Callable

import numpy as np

from defect_perception.detections import Detections
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.nms import eiou
from defect_perception.inspection.alert import Alert
from defect_perception.inspection.observation import Observation
from defect_perception.settings import Settings

_SAME_PLACE = 0.3
_CONFIRM_WITHIN = 2  # The frames that confirm lie within this many times their number.


class CrewWatch:
    """One alert for each label, however many show it, until `crew_repeat_s` has passed."""

    def __init__(self, settings: Settings, next_number: Callable[[], int]) -> None:
        self.alerts: list[Alert] = []
        self._settings, self._next_number = settings, next_number
        self._seen_in: dict[str, deque[int]] = defaultdict(
            lambda: deque(maxlen=settings.confirm_frames)
        )
        self._alerted_at: dict[str, float] = {}
        self._restored: dict[str, float | None] = {}  # When each was alerted before a restart.
        self._before: Detections | None = None

    def restore(self, alert: Alert) -> None:
        self.alerts.append(alert)
        self._restored[alert.label] = alert.first_seen

    def observe(self, seen: Observation, inspection: str) -> list[Alert]:
        unsafe, before, alerts = seen.context.people_at_risk, self._before, []
        self._before = unsafe
        best = {
            label: (score, box) for label, score, box in reversed(unsafe.rows() if unsafe else [])
        }
        for label, (score, box) in best.items():
            if label in self._restored:
                then = self._restored.pop(label)
                self._alerted_at[label] = (
                    seen.time - abs(seen.utc - then) if seen.utc and then else 0
                )
            frames = self._seen_in[label]
            frames.append(seen.index)
            needed = self._settings.confirm_frames
            is_confirmed = (
                len(frames) == needed and seen.index - frames[0] < _CONFIRM_WITHIN * needed
            )
            if seen.stamp is None:  # Undated photos may be days apart, unless they look alike.
                is_due = not (before and _overlaps(box, before))
            else:
                waited = seen.time - self._alerted_at.get(label, -math.inf)
                is_due = waited >= self._settings.crew_repeat_s
            if is_due and (is_confirmed or seen.cadence.stands_alone):
                self._alerted_at[label] = seen.time
                alerts.append(
                    Alert(
                        inspection=inspection,
                        number=self._next_number(),
                        label=label,
                        severity=self._settings.severity_of(label),
                        score=score,
                        views=needed if is_confirmed else 1,
                        geotag=None,
                        source=seen.source,
                        box=box,
                        first_seen=seen.utc,
                        kind="crew",
                    )
                )
        self.alerts += alerts
        return alerts


def _overlaps(box: list[float], others: Detections) -> bool:
    return bool(
        (eiou(np.array([box], np.float32), others.boxes, Suppression()) > _SAME_PLACE).any()
    )
