"""EIoU-NMS, equation 17 of the distilled-YOLO paper."""

import numpy as np
from numpy.typing import NDArray

from defect_perception.detections import Detections
from defect_perception.inference.model_store import Suppression

HAS_A_VOTE = 0.05  # A lower score changes no other box, so `--min-score` leaves the alerts alone.


def eiou(
    kept: NDArray[np.float32], others: NDArray[np.float32], settings: Suppression
) -> NDArray[np.float32]:
    """[kept, others]: IoU, less penalties for distant centres and for a different shape."""
    x1, y1, x2, y2 = kept.T[:, :, None]
    left, top, right, bottom = np.ascontiguousarray(others.T)
    width, height, other_width, other_height = x2 - x1, y2 - y1, right - left, bottom - top
    across = np.minimum(x2, right) - np.maximum(x1, left)
    down = np.minimum(y2, bottom) - np.maximum(y1, top)
    shared = across.clip(min=0) * down.clip(min=0)
    iou = shared / (width * height + other_width * other_height - shared)
    distance_squared = ((x1 + x2 - left - right) ** 2 + (y1 + y2 - top - bottom) ** 2) / 4
    diagonal_squared = (width + other_width - across) ** 2 + (height + other_height - down) ** 2
    distance = np.sqrt(distance_squared / diagonal_squared)
    shape = np.abs(other_width / width - other_height / height)
    return np.asarray(iou - settings.distance_weight * distance - settings.shape_weight * shape)


def suppress(detections: Detections, settings: Suppression, any_label: bool = False) -> Detections:
    """Drops each box that is too like a better one of its label, or of `any_label`."""
    if len(detections) < 2:
        return detections
    return detections[survivors(detections, settings, any_label)]


def groups(
    detections: Detections, settings: Suppression
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The survivors, and [survivors, all]: each one's own box, and the likely ones that it beat."""
    beats = _beats(detections, settings, any_label=False)
    keep = _unbeaten(beats)
    members = beats[keep] & (detections.scores >= HAS_A_VOTE)
    members &= members.cumsum(axis=0) == 1
    members[np.arange(len(members)), keep.nonzero()[0]] = True
    return keep, members


def survivors(
    detections: Detections, settings: Suppression, any_label: bool = False
) -> NDArray[np.bool_]:
    return _unbeaten(_beats(detections, settings, any_label))


def _beats(detections: Detections, settings: Suppression, any_label: bool) -> NDArray[np.bool_]:
    alike = eiou(detections.boxes, detections.boxes, settings) > settings.threshold
    return np.triu(alike & (any_label | (detections.labels[:, None] == detections.labels)), k=1)


def _unbeaten(beats: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Iterating to the fixed point gives greedy NMS exactly, in a few passes over all boxes."""
    keep: NDArray[np.bool_] = np.ones(len(beats), bool)
    while not np.array_equal(unbeaten := np.asarray(~beats[keep].any(axis=0)), keep):
        keep = unbeaten
    return keep
