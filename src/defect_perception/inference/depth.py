"""Runs any depth model's graph on a picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.errors import ModelError
from defect_perception.frame import Picture
from defect_perception.inference.backend import Backend
from defect_perception.inference.model_store import DepthCard, Model
from defect_perception.timing import StageTimer

DepthMap = NDArray[np.float32]


class DepthEstimator:
    def __init__(self, model: Model[DepthCard], backend: Backend) -> None:
        self.model = model
        self.backend = backend
        self.timer = StageTimer()
        self._size = model.card.input.width, model.card.input.height
        model.check_inputs(backend.inputs, {"image": (1, *self._size[::-1], 3)})

    def estimate(self, picture: Picture) -> DepthMap:
        """Relative depth in the picture's aspect: from 0 for its furthest point to 1 for its
        nearest, and linear in 1 / z, with a scale and a shift that nobody knows.
        """
        with self.timer.stage("depth"):
            # Stretched, since a network would give a depth to padding too.
            self.backend.inputs["image"][0] = picture.bgr(*self._size)
            raw = self.backend.run()["depth"][0]
            if not np.isfinite(raw).all():
                raise ModelError(f"{self.model.name} gave a depth that is not finite")
            scale = max(self._size) / max(picture.size)
            size = [max(1, round(side * scale)) for side in picture.size]
            inverse_range = cv2.resize(raw, size)
            return cv2.normalize(inverse_range, inverse_range, 0, 1, cv2.NORM_MINMAX).clip(0, 1)
