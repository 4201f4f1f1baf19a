"""Live, zoom lags a few frames behind. Its last verdict is moved along into the newer frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from defect_perception.detections import Detections
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.nms import eiou, suppress

_SAME_OBJECT = 0.2
_MOST_FRAMES = 90  # With nothing to follow, a verdict stays in its place for this long.


class Carryover:
    """Follows the boxes of one frame's first look through the first looks of the later frames."""

    def __init__(self, first: Detections, defects: Sequence[str], nms: Suppression) -> None:
        self.verdict: Detections | None = None  # What zoom made of that frame.
        self._defects, self._nms = defects, nms
        self._then, self._now = first, first.boxes
        self._is_in_view = np.ones(len(first), bool)
        self._frames = 0

    def follow(self, first: Detections) -> NDArray[np.bool_]:
        """Returns which of these boxes zoom has had before it."""
        self._frames += 1
        is_known = np.zeros(len(first), bool)
        if not (len(first) and len(self._then)):
            self._is_in_view[:] = False
            return is_known
        likeness = eiou(self._now, first.boxes, Suppression())
        likeness *= self._then.labels[:, None] == first.labels
        best, self._is_in_view = likeness.argmax(axis=1), likeness.max(axis=1) > _SAME_OBJECT
        if self._is_in_view.any():
            moves = first.boxes[best] - self._now
            moves[~self._is_in_view] = np.median(moves[self._is_in_view], axis=0)
            self._now = self._now + moves
        is_known[best[self._is_in_view]] = True
        return is_known

    def corrected(self, first: Detections, size: tuple[int, int]) -> Detections:
        """A later first look, in which zoom's defects replace the ones that it has examined."""
        is_known = self.follow(first)
        is_lost = len(self._then) and not self._is_in_view.any()
        if self.verdict is None or is_lost or self._frames > _MOST_FRAMES:
            return first
        defects = self.verdict[self.verdict.having(self._defects)]
        if len(self._then):
            then, now = (_centres(x[self._is_in_view]) for x in (self._then.boxes, self._now))
            nearest = np.square(_centres(defects.boxes)[:, None] - then).sum(axis=2).argmin(axis=1)
            moved = defects.boxes + np.tile((now - then)[nearest], 2)
            defects = replace(
                defects, boxes=moved.clip(0, np.array(size * 2, np.float32))
            ).with_an_area()
        both = Detections.chained([first[~(is_known & first.having(self._defects))], defects])
        return suppress(both.ranked(), self._nms)


def _centres(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2
