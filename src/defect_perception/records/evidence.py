"""The two pictures that show a defect to a crew."""

from typing import NamedTuple

import cv2
import numpy as np

from defect_perception.frame import Picture, Pixels
from defect_perception.pictures import resize

_CLOSE_UP_PX, _CONTEXT_PX = 360, 640
_CLOSE_UP_IN_BOXES, _LEAST_CLOSE_UP_PX = 3.5, 160
_MARK_BGR = (40, 40, 255)
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 78]


class Evidence(NamedTuple):
    close_up: bytes  # Both are JPEG.
    context: bytes


def make_evidence(picture: Picture, box: list[float]) -> Evidence:
    pixels = picture.bgr(*picture.size)
    corners, size = np.reshape(box, (2, 2)), np.array(picture.size)
    side = max(_LEAST_CLOSE_UP_PX, _CLOSE_UP_IN_BOXES * np.ptp(corners, axis=0).max())
    window = np.minimum(side, size).astype(int)
    x, y = start = (corners.mean(axis=0) - window / 2).clip(0, size - window).astype(int)
    crop = pixels[y : y + window[1], x : x + window[0]]
    return Evidence(
        _marked(crop, corners - start, _CLOSE_UP_PX), _marked(pixels, corners, _CONTEXT_PX)
    )


def _marked(pixels: Pixels, corners: Pixels, long_side: int) -> bytes:
    scale = long_side / max(pixels.shape[:2])
    width, height = (max(1, round(side * scale)) for side in pixels.shape[1::-1])
    marked = resize(pixels, width, height).copy()
    # Outside the box, so that the mark hides nothing of the defect.
    first, last = (corners * scale + [[-4], [4]]).round().astype(int).tolist()
    cv2.rectangle(marked, first, last, (255, 255, 255), 4)
    cv2.rectangle(marked, first, last, _MARK_BGR, 2)
    return cv2.imencode(".jpg", marked, _JPEG)[1].tobytes()
