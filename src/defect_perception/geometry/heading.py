"""The bias of the heading, pooled from all recent points.

A compass that is 2° off puts a defect 15 m away half a metre to the side. The rays to one point
then fail to meet, slightly, which tells the bias wherever the point crosses a wide view.
"""

import math
from statistics import median_high

from defect_perception.geometry.triangulation import Estimate

REMEMBERED_POINTS = 40  # A compass's bias changes along a line, so old evidence is dropped.
_MOST_FROM_ONE_POINT = 1 / math.radians(0.7) ** 2
_LEAST_VARIANCE = math.radians(0.25) ** 2


class HeadingBias:
    def __init__(self, prior_deg: float) -> None:
        self._prior_variance = math.radians(prior_deg) ** 2
        self._evidence: dict[int, tuple[float, float, float]] = {}
        self._misfits: dict[int, float] = {}  # Of the points whose rays could tell: 0 if none.
        self.misfit = 0.0  # Radians that most points miss by, where no compass would.
        self.value = 0.0  # Radians to add to the reported yaw.
        self.variance = self._prior_variance
        self.per_delay = 0.0  # What one sigma of an unmeasured delay has added to `value`.

    def forget(self) -> None:
        """For a bag that loops: the same rays again are no new evidence."""
        self._evidence.clear()
        self._misfits.clear()

    def is_off(self, estimate: Estimate) -> bool:
        return estimate.heading**2 > 16 * (self._prior_variance + 1 / estimate.heading_information)

    def variance_for(self, estimate: Estimate) -> float:
        is_off = estimate.heading_information and self.is_off(estimate)
        return max(self.variance, estimate.heading**2 if is_off else 0.0)

    def update(self, track_id: int, estimate: Estimate) -> None:
        """A track's newer estimate replaces its older one, which used the same rays."""
        own_variance, is_off = 1 / estimate.heading_information, self.is_off(estimate)
        if is_off or own_variance < self._prior_variance:
            self._misfits[track_id] = abs(estimate.heading) if is_off else 0.0
        information = 1 / (own_variance + 1 / _MOST_FROM_ONE_POINT)
        weight = 0.0 if is_off else information
        self._evidence[track_id] = weight, estimate.heading, estimate.heading_per_delay
        if len(self._evidence) > REMEMBERED_POINTS:
            del self._evidence[oldest := next(iter(self._evidence))]
            self._misfits.pop(oldest, None)
        total = 1 / self._prior_variance + sum(weight for weight, *_ in self._evidence.values())
        self.value = sum(weight * value for weight, value, _ in self._evidence.values()) / total
        self.per_delay = sum(weight * x for weight, _, x in self._evidence.values()) / total
        # One point that is off has moved, or its track is wrong. If most are, the mount is.
        self.misfit = median_high([0.0, *self._misfits.values()]) if len(self._misfits) > 1 else 0.0
        self.variance = min(self._prior_variance, 1 / total + _LEAST_VARIANCE) + self.misfit**2
