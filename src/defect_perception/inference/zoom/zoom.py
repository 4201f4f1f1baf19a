"""Zoom for a frame that stands alone, or for which there is time."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from defect_perception.detections import Detections
from defect_perception.discs import BROKEN, FLASHOVER, INSULATOR, Details
from defect_perception.frame import Picture, Pixels
from defect_perception.inference.detector import THRESHOLDS_ONLY, CropResult, Detector
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.reader.findings import with_readings
from defect_perception.inference.reader.reader import StringReader
from defect_perception.inference.zoom.crops import (
    crops_of,
    is_covered,
    lead_crops,
    packed,
    search_crops,
    second_crops,
)
from defect_perception.inference.zoom.fusion import fused
from defect_perception.pictures import DecodedOnce

WORTH_A_LOOK = 0.25  # Under any threshold, as a doubtful string may prove to be one.
_WORTH_READING, _WORTH_A_SECOND_LOOK = 0.07, 0.1
_MOST_COMPONENTS, _IN_A_HURRY, _TIME_FOR_ALL_S = 64, 16, 1.0


class Zoom:
    def __init__(self, detector: Detector, reader: StringReader | None = None) -> None:
        self.detector, self._reader = detector, reader
        self._card = detector.model.card
        self._hardware = [x for x in self._card.components if x not in self._card.crew]
        # The last one also gets a label that was added for the reader.
        branches = [*self._card.branches[:-1], list(self._card.labels)]
        self._labels_by_branch = [
            list(set(own).difference(*branches[:index])) for index, own in enumerate(branches)
        ]
        self._frames = 0  # With a deadline.

    def detect(
        self, picture: Picture, min_score: float = THRESHOLDS_ONLY, within_s: float = math.inf
    ) -> Detections:
        picture = DecodedOnce.of(picture)
        with self.detector.timer.stage("decode_in_full"):
            pixels = picture.bgr(*picture.size)
        looks = [self.detector.look_at_frame(picture, min_score)]
        with self.detector.timer.stage("zoom"):
            whole, deadline = looks[0].view, time.monotonic() + within_s
            self._frames += math.isfinite(within_s)
            if search := search_crops(whole, self.detector.canvas):
                halfway = (time.monotonic() + deadline) / 2
                looks += self.look(pixels, search, min_score, halfway)
                hints = Detections.chained([look.found for look in looks])
                leads = lead_crops(hints, search[0], whole, self.detector.canvas)
                looks += self.look(pixels, leads, min_score, halfway)
            crops: list[Letterbox] = []
            for box in self.components(fused(looks, self._card.suppression)).boxes.tolist():
                crops += self.crops_for(box, whole, crops)
            looks += self.look(pixels, crops, min_score, deadline)
            found = fused(looks, self._card.suppression)
            # Branch by branch, so that a user's classes leave the shipped labels' scores alone.
            parts = []
            for labels in self._labels_by_branch:
                own = found[found.having(labels)]
                crops = second_crops(self._doubtful(own).boxes, whole, self.detector.canvas)
                if crops and time.monotonic() < deadline:
                    second = self.look(pixels, crops, min_score)
                    again = fused(looks + second, self._card.suppression)
                    own = again[again.having(labels)]
                parts.append(own)
        with self.detector.timer.stage("read"):
            found = self.read(pixels, Detections.chained(parts).ranked(), deadline=deadline)
        return self.detector.answer(found, min_score)

    def read(
        self,
        pixels: Pixels,
        found: Detections,
        within: NDArray[np.float32] | None = None,
        deadline: float = math.inf,
    ) -> Detections:
        """With each string read disc by disc, or only those whose centres are `within` a box."""
        if not self._reader:
            return found
        is_string = found.having([INSULATOR]) & (found.scores >= _WORTH_READING)
        if within is not None:
            centres = (found.boxes[:, None, :2] + found.boxes[:, None, 2:]) / 2
            is_inside = (within[:, :2] < centres) & (centres < within[:, 2:])
            is_string &= np.any(is_inside.all(axis=2), axis=1)
        has_time = time.monotonic() + _TIME_FOR_ALL_S < deadline
        is_left = is_string & (is_string.cumsum() > (_MOST_COMPONENTS if has_time else _IN_A_HURRY))
        is_string &= ~is_left
        found = replace(
            found, details=tuple(Details(unread="no_time" if x else None) for x in is_left)
        )
        rows = self._reader.read(
            pixels, found.boxes[is_string].astype(float), found.scores[is_string]
        )
        size = pixels.shape[1], pixels.shape[0]
        return with_readings(found, is_string, rows, size, self.detector.is_sure)

    def _doubtful(self, found: Detections) -> Detections:
        on_strings = [BROKEN, FLASHOVER] * bool(self._reader)  # It gives their second opinion.
        is_defect = ~found.having([*self._card.components, *self._card.crew, *on_strings])
        return found[is_defect & (found.scores >= _WORTH_A_SECOND_LOOK)]

    def components(self, found: Detections, to_read: bool = False) -> Detections:
        """Those that are worth a close look, or also those worth reading."""
        is_worth = found.having(self._hardware) & (found.scores >= WORTH_A_LOOK)
        if to_read and self._reader:
            is_worth |= found.having([INSULATOR]) & (found.scores >= _WORTH_READING)
        return found[is_worth.nonzero()[0][:_MOST_COMPONENTS]]

    def crops_for(
        self, box: Sequence[float], whole: Letterbox, planned: Sequence[Letterbox]
    ) -> list[Letterbox]:
        crops = crops_of(box, whole, self.detector.canvas)
        return [crop for crop in crops if not is_covered(crop, planned)]

    def look(
        self,
        pixels: Pixels,
        crops: Sequence[Letterbox],
        min_score: float = THRESHOLDS_ONLY,
        deadline: float = math.inf,
    ) -> list[CropResult]:
        """At least one run, and from frame to frame another one first."""
        looks: list[CropResult] = []
        runs = deque(packed(crops, self.detector.canvas))
        runs.rotate(self._frames)
        for run in runs:
            if not looks or time.monotonic() < deadline:
                looks += self.detector.look_at_crops(pixels, run, min_score)
        return looks
