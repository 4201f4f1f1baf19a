"""Runs any detector's graph on a picture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from defect_perception.detections import Detections
from defect_perception.errors import ModelError, SettingError
from defect_perception.frame import Picture, Pixels
from defect_perception.inference.backend import Arrays, Backend
from defect_perception.inference.depth import DepthEstimator, DepthMap
from defect_perception.inference.frame_resizer import FrameResizer
from defect_perception.inference.letterbox import PADDING, Letterbox
from defect_perception.inference.model_store import Calibration, Model, ModelCard
from defect_perception.inference.nms import HAS_A_VOTE, suppress
from defect_perception.pictures import DecodedOnce, resize
from defect_perception.timing import StageTimer

THRESHOLDS_ONLY = 1.0  # As a `min_score`, it lowers none of the card's thresholds.


class CropResult(NamedTuple):
    view: Letterbox
    found: Detections  # In the frame's pixels, and also what is well under the thresholds.
    depth: DepthMap | None = None  # Of a whole frame, if the graph takes it.


class Detector:
    def __init__(
        self, model: Model[ModelCard], backend: Backend, depth: DepthEstimator | None = None
    ) -> None:
        self.model = model
        self.backend = backend
        self.timer = StageTimer()
        card = model.card
        self._thresholds = np.array([card.thresholds[label] for label in card.labels], np.float32)
        self.canvas = (card.input.width, card.input.height)
        shape = 1, card.input.height, card.input.width
        depth_input = {"depth": shape} if card.depth_model else {}
        model.check_inputs(backend.inputs, {"image": (*shape, 3), **depth_input})
        if card.depth_model and not depth:
            raise SettingError(f"{model.name} needs depth, which is off; use {card.depth_model}")
        self.depth = depth if card.depth_model else None
        self.resizer: FrameResizer | None = None
        self._held: Letterbox | None = None  # The view of the frame that the resizer holds.

    def detect(self, picture: Picture, min_score: float = THRESHOLDS_ONLY) -> Detections:
        """In the whole frame: what meets the card's thresholds or, if lower, `min_score`."""
        return self.answer(self.look_at_frame(picture, min_score).found, min_score)

    def answer(self, found: Detections, min_score: float) -> Detections:
        """The last step of any detection: calibrated scores, and then the thresholds."""
        scores = found.scores.copy()
        for label, calibrate in self.model.card.calibration.items():
            scores = np.where(found.having([label]), calibrate(found.scores), scores)
        # Only `--min-score` brings these, and so they must not become alerts.
        scores = np.where(found.scores < HAS_A_VOTE, np.minimum(scores, found.scores), scores)
        return self._passing(replace(found, scores=scores).ranked(), min_score)

    def is_sure(self, label: str, score: float) -> bool:
        """Whether a score, before calibration, will pass."""
        card = self.model.card
        return bool(card.calibration.get(label, Calibration())(score) >= card.thresholds[label])

    def _passing(self, found: Detections, min_score: float) -> Detections:
        return found[found.scores >= np.minimum(self._thresholds[found.labels], min_score)]

    def look_at_frame(self, picture: Picture, min_score: float) -> CropResult:
        with self.timer.stage("decode"):
            whole = Letterbox.fit(picture.size, self.canvas)
            picture = DecodedOnce.of(picture)
            self.backend.inputs["image"].fill(PADDING)
            whole.place(self._fitted(picture, whole), self.backend.inputs["image"][0])
        depth = self.depth.estimate(picture) if self.depth else None
        self._place_depth(depth, [whole], picture.size)
        with self.timer.stage("network"):
            outputs = self.backend.run()
        with self.timer.stage("boxes"):
            return self._look(self._candidates(outputs, min_score), whole)._replace(depth=depth)

    def look_at_crops(
        self, pixels: Pixels, crops: Sequence[Letterbox], min_score: float, whole: CropResult
    ) -> list[CropResult]:
        """One run for crops that share the input, from the frame whose first look was `whole`."""
        resizer = self.resizer if whole.view is self._held else None
        self.backend.inputs["image"].fill(PADDING)
        for crop in crops:
            fitted = resizer.cut(crop) if resizer else crop.cut(pixels)
            crop.place(fitted, self.backend.inputs["image"][0])
        self._place_depth(whole.depth, crops, pixels.shape[1::-1])
        found = self._candidates(self.backend.run(), min_score)
        return [self._look(found[crop.holds(found.boxes)], crop) for crop in crops]

    def _fitted(self, picture: DecodedOnce, whole: Letterbox) -> Pixels:
        """Depth and any other detector then start from this small copy."""
        if self.resizer and self.resizer.has_room_for(picture.size):
            self._held = whole
            self.resizer.take(picture.bgr(*picture.size))
            return picture.keep(self.resizer.cut(whole))
        return picture.bgr(*whole.fitted)

    def _place_depth(
        self, depth: DepthMap | None, crops: Sequence[Letterbox], frame_size: Sequence[int]
    ) -> None:
        if depth is None:
            return
        self.backend.inputs["depth"].fill(0)
        to_map = np.tile(np.divide(depth.shape[::-1], frame_size), 2)
        for crop in crops:
            x1, y1, x2, y2 = np.add(to_map * crop.region, (0, 0, 0.999, 0.999)).astype(int)
            fitted = resize(depth[y1:y2, x1:x2], *crop.fitted)
            crop.place(fitted, self.backend.inputs["depth"][0])

    def _candidates(self, outputs: Arrays, min_score: float) -> Detections:
        boxes, scores, labels = (outputs[name][0] for name in ("boxes", "scores", "labels"))
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
            raise ModelError(f"{self.model.name} gave numbers that are not finite")
        if labels.max() >= len(self._thresholds):
            raise ModelError(f"the graph of {self.model.name} has more labels than its card")
        found = Detections(boxes, scores, labels.astype(np.intp), self.model.card.labels)
        return self._passing(found, min(min_score, HAS_A_VOTE))

    def _look(self, on_canvas: Detections, view: Letterbox) -> CropResult:
        found = replace(on_canvas, boxes=view.to_frame(on_canvas.boxes))
        return CropResult(view, suppress(found.with_an_area(), self.model.card.suppression))
