"""The two pictures that show a defect to a crew, and a third without marks, to train on."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from defect_perception.detections import Detections
from defect_perception.frame import Picture, Pixels
from defect_perception.inspection.alert import Alert
from defect_perception.pictures import as_jpeg, resize

_CLOSE_UP_PX, _CONTEXT_PX = 360, 640
_CLOSE_UP_IN_BOXES, _LEAST_CLOSE_UP_PX = 3.5, 160
_SAMPLE_PX, _SAMPLE_IN_BOXES, _LEAST_SAMPLE_PX = 960, 25, 640
_MARK_BGR = (40, 40, 255)
_QUALITY = 78
_SAMPLE_QUALITY = 88


class Sample(NamedTuple):
    jpeg: bytes
    objects: list[tuple[str, list[float]]]  # Label and box of each; the alert's own comes first.


class Evidence(NamedTuple):
    close_up: bytes  # Both are JPEG.
    context: bytes
    sample: Sample | None = None


def make_evidence(picture: Picture, alerts: Sequence[Alert]) -> dict[str, Evidence]:
    """For the alerts that one frame shows."""
    pixels, evidence = picture.bgr(*picture.size), {}
    scale = _CONTEXT_PX / max(picture.size)
    small = _fitted(pixels, _CONTEXT_PX)
    for alert in alerts:
        corners = np.reshape(alert.box, (2, 2))
        side = max(_LEAST_CLOSE_UP_PX, _CLOSE_UP_IN_BOXES * np.ptp(corners, axis=0).max())
        crop, start = _around(pixels, corners, (side, side))
        evidence[alert.id] = Evidence(
            _marked(crop, corners - start, _CLOSE_UP_PX),
            _marked(small, corners * scale, _CONTEXT_PX),
            _sample(pixels, corners, alert.beside),
        )
    return evidence


def _fitted(pixels: Pixels, long_side: int) -> Pixels:
    scale = long_side / max(pixels.shape[:2])
    width, height = (max(1, round(side * scale)) for side in pixels.shape[1::-1])
    return resize(pixels, width, height)


def _around(pixels: Pixels, corners: Pixels, most: tuple[float, float]) -> tuple[Pixels, Pixels]:
    size = np.array(pixels.shape[1::-1])
    window = np.minimum(most, size).astype(int)
    x, y = start = (corners.mean(axis=0) - window / 2).clip(0, size - window).astype(int)
    return pixels[y : y + window[1], x : x + window[0]], start


def _sample(pixels: Pixels, corners: Pixels, beside: Detections | None) -> Sample:
    """As much of the frame as leaves the defect large enough to learn from."""
    side = max(_LEAST_SAMPLE_PX, _SAMPLE_IN_BOXES * np.ptp(corners, axis=0).max())
    crop, start = _around(pixels, corners, (side, side * 0.6))
    long_side = min(_SAMPLE_PX, max(crop.shape[:2]))
    scale = long_side / max(crop.shape[:2])
    own = corners.ravel().tolist()
    others = [(label, box) for label, _, box in (beside.rows() if beside else []) if box != own]
    objects = [
        (label, ((box - np.tile(start, 2)) * scale).round(1).tolist())
        for label, box in [("", own), *others]
    ]
    return Sample(as_jpeg(_fitted(crop, long_side), _SAMPLE_QUALITY), objects)


def _marked(pixels: Pixels, corners: Pixels, long_side: int) -> bytes:
    scale = long_side / max(pixels.shape[:2])
    marked = _fitted(pixels, long_side).copy()
    # Outside the box, so that the mark hides nothing of the defect.
    first, last = (corners * scale + [[-4], [4]]).round().astype(int).tolist()
    cv2.rectangle(marked, first, last, (255, 255, 255), 4)
    cv2.rectangle(marked, first, last, _MARK_BGR, 2)
    return as_jpeg(marked, _QUALITY)
