"""Plans the close looks at one frame, and joins what they show. It serves live and offline."""

from collections.abc import Sequence
from dataclasses import replace

from defect_perception.detections import Detections
from defect_perception.discs import BROKEN, FLASHOVER, INSULATOR, Details
from defect_perception.frame import Picture, Pixels
from defect_perception.inference.detector import THRESHOLDS_ONLY, CropResult, Detector
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.reader.findings import with_readings
from defect_perception.inference.reader.reader import StringReader
from defect_perception.inference.steps import Steps, finish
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

_WORTH_A_LOOK = 0.25  # Under any threshold, as a doubtful string may prove to be one.
_WORTH_READING, _WORTH_A_SECOND_LOOK = 0.07, 0.1
_MOST_COMPONENTS = 64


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

    def detect(self, picture: Picture, min_score: float = THRESHOLDS_ONLY) -> Detections:
        whole = self.detector.look_at_frame(picture := self.decoded(picture), min_score)
        return self.detector.answer(finish(self.steps(picture, whole, min_score)), min_score)

    def decoded(self, picture: Picture) -> Picture:
        """Where zoom is sure to follow, the first look can start from the same decoding."""
        picture = DecodedOnce.of(picture)
        with self.detector.timer.stage("decode_in_full"):
            picture.bgr(*picture.size)
        return picture

    def has_work(self, whole: CropResult) -> bool:
        found = whole.found
        is_large = search_crops(whole.view, self.detector.canvas)
        return bool(
            is_large or (found.scores[~found.having(self._card.crew)] >= _WORTH_READING).any()
        )

    def steps(self, picture: Picture, whole: CropResult, min_score: float) -> Steps[Detections]:
        """From the first look at a frame to all that is in it, with scores before calibration."""
        if not self.has_work(whole):
            return whole.found
        pixels, looks, canvas = picture.bgr(*picture.size), [whole], self.detector.canvas
        yield

        def look(crops: Sequence[Letterbox]) -> Steps[list[CropResult]]:
            results = []
            for run in packed(crops, canvas):
                results += self.detector.look_at_crops(pixels, run, min_score, whole)
                yield
            return results

        if search := search_crops(whole.view, canvas):
            looks += yield from look(search)
            hints = Detections.chained([each.found for each in looks])
            looks += yield from look(lead_crops(hints, search[0], whole.view, canvas))
        crops: list[Letterbox] = []
        for box in self._components(fused(looks, self._card.suppression)).boxes.tolist():
            crops += [x for x in crops_of(box, whole.view, canvas) if not is_covered(x, crops)]
        looks += yield from look(crops)
        found = fused(looks, self._card.suppression)
        # Branch by branch, so that a user's classes leave the shipped labels' scores alone.
        parts = []
        for labels in self._labels_by_branch:
            own = found[found.having(labels)]
            if crops := second_crops(self._doubtful(own).boxes, whole.view, canvas):
                again = fused(looks + (yield from look(crops)), self._card.suppression)
                own = again[again.having(labels)]
            parts.append(own)
        return (yield from self._read(pixels, Detections.chained(parts).ranked()))

    def _read(self, pixels: Pixels, found: Detections) -> Steps[Detections]:
        if not self._reader:
            return found
        is_string = found.having([INSULATOR]) & (found.scores >= _WORTH_READING)
        is_left = is_string & (is_string.cumsum() > _MOST_COMPONENTS)
        is_string &= ~is_left
        found = replace(
            found, details=tuple(Details(unread="no_time" if x else None) for x in is_left)
        )
        boxes, scores = found.boxes[is_string].astype(float), found.scores[is_string]
        rows = yield from self._reader.steps(pixels, boxes, scores)
        size = pixels.shape[1], pixels.shape[0]
        return with_readings(found, is_string, rows, size, self.detector.is_sure)

    def _doubtful(self, found: Detections) -> Detections:
        on_strings = [BROKEN, FLASHOVER] * bool(self._reader)  # It gives their second opinion.
        is_defect = ~found.having([*self._card.components, *self._card.crew, *on_strings])
        return found[is_defect & (found.scores >= _WORTH_A_SECOND_LOOK)]

    def _components(self, found: Detections) -> Detections:
        is_worth = found.having(self._hardware) & (found.scores >= _WORTH_A_LOOK)
        return found[is_worth.nonzero()[0][:_MOST_COMPONENTS]]
