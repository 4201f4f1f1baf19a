"""The bias of the heading, pooled from all recent points.

A compass that is 2° off puts a defect 15 m away half a metre to the side. The rays to one point
then fail to meet, slightly, which tells the bias wherever the point crosses a wide view.
"""

import math

from defect_perception.geometry.triangulation import Estimate

REMEMBERED_POINTS = 40  # A compass's bias changes along a line, so old evidence is dropped.
_MOST_FROM_ONE_POINT = 1 / math.radians(0.7) ** 2
_LEAST_VARIANCE = math.radians(0.25) ** 2


class HeadingBias:
    def __init__(self, prior_deg: float) -> None:
        self._prior_variance = math.radians(prior_deg) ** 2
        self._evidence: dict[int, tuple[float, float]] = {}
        self.value = 0.0  # Radians to add to the reported yaw.
        self.variance = self._prior_variance

    def forget(self) -> None:
        """For a bag that loops: the same rays again are no new evidence."""
        self._evidence.clear()

    def update(self, track_id: int, estimate: Estimate) -> None:
        """A track's newer estimate replaces its older one, which used the same rays."""
        if estimate.heading**2 > 16 * (self._prior_variance + 1 / estimate.heading_information):
            return  # No compass is that far off: the point moved, or the track is wrong.
        information = 1 / (1 / estimate.heading_information + 1 / _MOST_FROM_ONE_POINT)
        self._evidence[track_id] = information, estimate.heading
        if len(self._evidence) > REMEMBERED_POINTS:
            del self._evidence[next(iter(self._evidence))]
        total = 1 / self._prior_variance + sum(weight for weight, _ in self._evidence.values())
        self.value = sum(weight * value for weight, value in self._evidence.values()) / total
        self.variance = min(self._prior_variance, 1 / total + _LEAST_VARIANCE)
