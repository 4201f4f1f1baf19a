"""Resizes and crops a frame in an engine of its own, so that the frame is uploaded once."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from defect_perception.errors import BackendError
from defect_perception.frame import Pixels
from defect_perception.inference.backend import Backend
from defect_perception.inference.letterbox import Letterbox
from defect_perception.inference.model_store import Card, Model, ModelInput

# Each new pixel is a weighted sum of four rows, and then of four columns. By gather, as TensorRT
# has compiled GridSample wrongly, and its Resize cannot take a crop that changes from run to run.
_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
resizer (
    uint8[{1}, {0}, 3] frame,
    int32[{3}, 4] rows, float[{3}, 4, 1, 1] rows_weights,
    int32[{2}, 4] columns, float[{2}, 4, 1] columns_weights
) => (uint8[{3}, {2}, 3] resized) <int64[1] one = {{1}}, int64[1] two = {{2}}, float half = {{0.5}}>
{{
    levels = Cast <to = 1> (frame)
    row_taps = Gather <axis = 0> (levels, rows)
    weighted_rows = Mul (row_taps, rows_weights)
    lower = ReduceSum <keepdims = 0> (weighted_rows, one)
    column_taps = Gather <axis = 1> (lower, columns)
    weighted_columns = Mul (column_taps, columns_weights)
    narrower = ReduceSum <keepdims = 0> (weighted_columns, two)
    rounded = Add (narrower, half)
    resized = Cast <to = 2> (rounded)
}}
"""
_TOLERANCE_LEVELS = 2  # OpenCV rounds twice.


def resizer_model(largest: tuple[int, int], canvas: tuple[int, int]) -> Model[Card]:
    from onnx import parser  # Slow to import.

    graph = parser.parse_model(_GRAPH.format(*largest, *canvas)).SerializeToString()
    size = ModelInput(width=canvas[0], height=canvas[1])
    card = Card(architecture="resizer", input=size, sha256=hashlib.sha256(graph).hexdigest())
    return Model("the resizer", card, graph)


class FrameResizer:
    """Gives what `Letterbox.cut` gives, and refuses to start if its back end does not."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        height, width, _ = shape = backend.inputs["frame"].shape
        self._largest = width, height
        self._is_uploaded = False
        canvas = len(backend.inputs["columns"]), len(backend.inputs["rows"])
        corner = Letterbox((width // 9, height // 9), canvas, origin=(width // 2, height // 3))
        noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        self._check(noise, (Letterbox.fit(self._largest, canvas), corner))

    def has_room_for(self, size: tuple[int, int]) -> bool:
        return size[0] <= self._largest[0] and size[1] <= self._largest[1]

    def take(self, pixels: Pixels) -> None:
        height, width, _ = pixels.shape
        self.backend.inputs["frame"][:height, :width] = pixels
        self._is_uploaded = False

    def cut(self, view: Letterbox) -> Pixels:
        """From the frame that it took last."""
        inputs, is_averaged = self.backend.inputs, view.size[0] > 2 * view.fitted[0]
        for name, start, length, fitted in zip(
            ("columns", "rows"), view.origin, view.size, view.fitted, strict=True
        ):
            places, weights = _taps(length, fitted, is_averaged)
            inputs[name][:fitted] = start + places
            inputs[f"{name}_weights"].reshape(-1, 4)[:fitted] = weights
        resized = self.backend.run(("frame",) if self._is_uploaded else ())["resized"]
        self._is_uploaded = True
        return resized[: view.fitted[1], : view.fitted[0]].copy()

    def _check(self, pixels: Pixels, views: Iterable[Letterbox]) -> None:
        self.take(pixels)
        for view in views:
            if np.abs(self.cut(view).astype(int) - view.cut(pixels)).max() > _TOLERANCE_LEVELS:
                raise BackendError("the GPU resizes frames wrongly; set gpu_frame to off")


def _taps(
    length: int, fitted: int, is_averaged: bool
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """[fitted, 4]: the two neighbours of each of two samples, and their weights."""
    offsets = (0.25, 0.75) if is_averaged else (0.5, 0.5)
    samples = (np.arange(fitted)[:, None] + offsets) * (length / fitted) - 0.5
    share, before = np.modf(samples.clip(0, length - 1))
    places = np.hstack([before, (before + 1).clip(max=length - 1)])
    return places.astype(np.int32), np.hstack([1 - share, share]) / 2
