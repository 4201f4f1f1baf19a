"""Draws detections on a small copy of the frame, for the ground station."""

import cv2
import numpy as np

from defect_perception.detections import Detections
from defect_perception.frame import Picture, Pixels
from defect_perception.pictures import as_jpeg

_LONG_SIDE_PX = 960
_FASTEST_S = 0.2
_BITS_PER_S = 1.7e6  # Leaves room in 2 Mbit/s for DDS and the markers.
_QUALITY = 60
_HARDWARE_BGR, _DEFECT_BGR = (90, 220, 90), (60, 60, 255)


def draw_overlay(picture: Picture, detections: Detections, components: tuple[str, ...]) -> Pixels:
    scale = min(1.0, _LONG_SIDE_PX / max(picture.size))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    pixels = picture.bgr(width, height).copy()
    for label, score, box in reversed(detections.rows()):
        x1, y1, x2, y2 = np.multiply(box, scale).round().astype(int).tolist()
        if label in components:
            cv2.rectangle(pixels, (x1, y1), (x2, y2), _HARDWARE_BGR, 1)
            continue
        cv2.rectangle(pixels, (x1, y1), (x2, y2), _DEFECT_BGR, 2)
        text, corner = f"{label} {score:.0%}", (x1, max(14, y1 - 5))
        (text_width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
        cv2.rectangle(
            pixels, (x1, corner[1] - 13), (x1 + text_width, corner[1] + 4), _DEFECT_BGR, -1
        )
        cv2.putText(
            pixels, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA
        )
    return pixels


def encode_overlay(pixels: Pixels) -> bytes:
    return as_jpeg(pixels, _QUALITY)


def pause_after(sent_bytes: int) -> float:
    """The seconds until the next overlay: a busy picture lowers the rate."""
    return max(_FASTEST_S, 8 * sent_bytes / _BITS_PER_S)
