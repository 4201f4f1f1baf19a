"""Zoom for a live stream: the components take turns, in the time between frames."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from defect_perception.detections import Detections
from defect_perception.frame import Picture
from defect_perception.inference.detector import THRESHOLDS_ONLY, CropResult
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.nms import eiou, suppress
from defect_perception.inference.zoom.crops import packed
from defect_perception.inference.zoom.fusion import fused
from defect_perception.inference.zoom.zoom import WORTH_A_LOOK, Zoom

# What one look found is carried too briefly, and too doubtfully, to raise an alert.
_CARRIED_FOR_S, _SCORE_OF_ONE_LOOK, _CONFIRMED_FOR_S = 0.6, 0.74, 5.0
_ALONE_AFTER_S, _LONGEST_GAP_S = 0.4, 3.0
_MOST_BUSY, _LEAST_SHARE = 0.85, 0.05  # Of the time between frames.
_SAME_COMPONENT = 0.25
_FAINT_WAITS_S = 1.0
_MOST_IN_A_TURN = 3  # Each is read too, which takes time that no crop shows.
_BEYOND_THE_BOX = 0.05  # Of its length. A bare cap at the end of a string is often outside it.


@dataclass(eq=False)
class _Component:
    box: NDArray[np.float32]
    turn_at: float  # When it was last looked at, or first seen less a little.
    waits_s: float = 0.0  # Longer than the others, if it may be no component at all.
    defects: Detections | None = None  # Their boxes count from this one's centre.
    streak: int = 0  # Looks in a row that found some.

    @property
    def centre(self) -> NDArray[np.float32]:
        return np.tile(self.box.reshape(2, 2).mean(axis=0), 2)

    def carried(self, now: float) -> Detections | None:
        is_confirmed = self.streak > 1
        if not self.defects or now - self.turn_at > (
            _CONFIRMED_FOR_S if is_confirmed else _CARRIED_FOR_S
        ):
            return None
        scores = self.defects.scores.clip(max=1 if is_confirmed else _SCORE_OF_ONE_LOOK)
        return replace(self.defects, boxes=self.defects.boxes + self.centre, scores=scores)


class CropScheduler:
    """A frame is answered first, and looked at closely afterwards. What that finds moves with its
    component into the next frames' answers. A frame long after the last is looked at first.
    """

    def __init__(self, zoom: Zoom, share: float) -> None:
        self._zoom, self._detector, self._share = zoom, zoom.detector, share
        self._card = zoom.detector.model.card
        self._components: list[_Component] = []
        self._last: tuple[Picture, CropResult] | None = None
        self._began_at, self._gap_s, self._credit_s = -math.inf, 0.0, 0.0
        self._spent_s = 0.0

    @property
    def keeps_up(self) -> bool:
        """Whether the likeliest components have all been looked at lately."""
        return all(
            each.defects is not None and self._began_at - each.turn_at < _CONFIRMED_FOR_S
            for each in self._components[:3]
            if not each.waits_s
        )

    def detect(self, picture: Picture, now: float) -> Detections:
        self._gap_s, self._began_at = min(now - self._began_at, _LONGEST_GAP_S), now
        is_alone = self._gap_s - self._spent_s > _ALONE_AFTER_S
        self._last, self._spent_s = None, 0.0
        if is_alone:
            self._components = []
            return self._zoom.detect(picture, within_s=self._share * self._gap_s)
        whole = self._detector.look_at_frame(picture, THRESHOLDS_ONLY)
        self._last = picture, whole
        self._follow(self._zoom.components(whole.found, to_read=True))
        found = self._detector.answer(whole.found, THRESHOLDS_ONLY)
        carried = [own for each in self._components if (own := each.carried(now))]
        if not carried:
            return found
        found = Detections.chained([found, *carried]).ranked()
        found = replace(found, boxes=found.boxes.clip(0, np.tile(picture.size, 2)))
        return suppress(found.with_an_area(), self._card.suppression)

    def look_closer(self, now: float) -> None:
        """Spends what the last frame has earned, on those that have waited longest. A new
        finding goes first, to be confirmed or dropped.
        """
        last, self._last = self._last, None
        if not last:
            return
        spare_s = max(_MOST_BUSY * self._gap_s - (now - self._began_at), _LEAST_SHARE * self._gap_s)
        self._credit_s = min(self._credit_s, 0) + min(self._share * self._gap_s, spare_s)
        waiting = sorted(
            self._components, key=lambda each: (each.streak != 1, each.turn_at + each.waits_s)
        )
        while waiting and self._credit_s > 0:
            started = time.perf_counter()
            with self._detector.timer.stage("zoom"):
                waiting = self._take_turn(*last, waiting)
            self._credit_s -= (spent_s := time.perf_counter() - started)
            self._spent_s += spent_s

    def _take_turn(
        self, picture: Picture, whole: CropResult, waiting: list[_Component]
    ) -> list[_Component]:
        """As many as one run holds, or one that needs several. Returns the rest."""
        crops: list[Letterbox] = []
        count = 0
        for component in waiting:
            more = crops + self._zoom.crops_for(component.box.tolist(), whole.view, crops)
            if count == _MOST_IN_A_TURN or (crops and len(packed(more, self._detector.canvas)) > 1):
                break
            crops, count = more, count + 1
        pixels = picture.bgr(*picture.size)
        looks = self._zoom.look(pixels, crops) if crops else []
        found = fused([whole, *looks], self._card.suppression)
        found = self._zoom.read(pixels, found, np.array([each.box for each in waiting[:count]]))
        found = self._detector.answer(found, THRESHOLDS_ONLY)
        strings = found.boxes[[bool(details.axis) for details in found.all_details]]
        found = found[~found.having(self._card.components)]
        centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
        for each in waiting[:count]:
            # The reader follows a string beyond a box that holds only a piece of it.
            areas = np.vstack([each.box, strings[_holds(strings, each.centre[None, :2])[0]]])
            own = found[np.flatnonzero(_holds(areas, centres).any(axis=1))]
            each.defects, each.turn_at = replace(own, boxes=own.boxes - each.centre), self._began_at
            each.streak = each.streak + 1 if len(own) else 0
        return waiting[count:]

    def _follow(self, found: Detections) -> None:
        before, boxes = self._components, found.boxes
        self._components = [
            _Component(
                box, self._began_at - _CARRIED_FOR_S, _FAINT_WAITS_S * (score < WORTH_A_LOOK)
            )
            for box, score in zip(boxes, found.scores.tolist(), strict=True)
        ]
        if not (before and len(boxes)):
            return
        likeness = eiou(boxes, np.array([each.box for each in before]), self._card.suppression)
        for row, column in enumerate(likeness.argmax(axis=1).tolist()):
            if likeness[row, column] > _SAME_COMPONENT and likeness[:, column].argmax() == row:
                waits_s = self._components[row].waits_s
                self._components[row] = replace(before[column], box=boxes[row], waits_s=waits_s)


def _holds(boxes: NDArray[np.float32], points: NDArray[np.float32]) -> NDArray[np.bool_]:
    """[points, boxes]"""
    slack = _BEYOND_THE_BOX * np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)[:, None]
    is_inside = (boxes[:, :2] - slack <= points[:, None]) & (
        points[:, None] <= boxes[:, 2:] + slack
    )
    return np.asarray(is_inside.all(axis=2))
