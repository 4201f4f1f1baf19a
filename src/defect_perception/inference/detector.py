"""Runs any detector's graph on a picture."""

import numpy as np

from defect_perception.detections import Detections
from defect_perception.errors import ModelError, SettingError
from defect_perception.frame import Picture
from defect_perception.inference.backend import Backend
from defect_perception.inference.depth import DepthEstimator, DepthMap
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.model_store import Model, ModelCard
from defect_perception.inference.nms import suppress
from defect_perception.pictures import resize
from defect_perception.timing import StageTimer


class Detector:
    def __init__(
        self, model: Model[ModelCard], backend: Backend, depth: DepthEstimator | None = None
    ) -> None:
        self.model = model
        self.backend = backend
        self.timer = StageTimer()
        card = model.card
        self._thresholds = np.array([card.thresholds[label] for label in card.labels], np.float32)
        self._canvas_size = (card.input.width, card.input.height)
        shape = 1, card.input.height, card.input.width
        depth_input = {"depth": shape} if card.depth_model else {}
        model.check_inputs(backend.inputs, {"image": (*shape, 3), **depth_input})
        if card.depth_model and not depth:
            raise SettingError(f"{model.name} needs depth, which is off; use {card.depth_model}")
        self.depth = depth if card.depth_model else None
        self.last_depth: DepthMap | None = None  # Of the last picture, if the graph takes depth.

    def detect(self, picture: Picture, min_score: float = 1.0) -> Detections:
        """What passes the card's thresholds or, if that is lower, `min_score`."""
        with self.timer.stage("decode"):
            letterbox = Letterbox.fit(picture.size, self._canvas_size)
            letterbox.place(picture.bgr(*letterbox.fitted), self.backend.inputs["image"][0])
        if self.depth:
            self.last_depth = self.depth.estimate(picture)
            fitted = resize(self.last_depth, *letterbox.fitted)
            letterbox.place(fitted, self.backend.inputs["depth"][0], padding=0)
        with self.timer.stage("network"):
            outputs = self.backend.run()
        with self.timer.stage("boxes"):
            boxes, scores, labels = (outputs[name][0] for name in ("boxes", "scores", "labels"))
            if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
                raise ModelError(f"{self.model.name} gave numbers that are not finite")
            if labels.max() >= len(self._thresholds):
                raise ModelError(f"the graph of {self.model.name} has more labels than its card")
            boxes = letterbox.to_frame(boxes)
            found = Detections(boxes, scores, labels.astype(np.intp), self.model.card.labels)
            keep = scores >= np.minimum(self._thresholds[labels], min_score)
            keep &= (boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)
            return suppress(found[keep], self.model.card.suppression)
