"""The wide and the zoom photo of one press of the trigger, which are one view of a defect."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import PurePath

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from defect_perception.arrays import Floats, lengths
from defect_perception.detections import Detections
from defect_perception.pipeline.pipeline import Photo

# The time in the names of one trigger's photos may differ by a second, but their number does not.
_OF_A_LENS = re.compile(r"DJI_(?:(\d{8})\d{6}_)?(\d{4})_(?:[WZVT]|WIDE|ZOOM|THRM)(?:_.*)?", re.I)
_BETWEEN_LENSES = math.radians(2.0)  # They are not quite parallel.
_BLURRED = 0.5  # A close-up with less detail than this share of the wide photo's is out of focus.
_LEAST_CROP_PX = 24


def trigger_of(name: str) -> str:
    """The same for the photos of one trigger, and empty for a photo that stands alone."""
    path = PurePath(name)
    match = _OF_A_LENS.fullmatch(path.stem)
    return f"{path.parent}/{match[1]}_{match[2]}" if match else ""


def seen_once(
    photos: Sequence[Photo],
    found: Sequence[Detections],
    defects_in: Callable[[Detections], Detections],
) -> list[Detections]:
    """Leaves a defect that several of the photos show only in the one that shows it sharpest."""
    kept = [np.ones(len(each), bool) for each in found]
    is_defect = [_is_among(each, defects_in(each)) for each in found]
    closest_first = sorted(
        (index for index, photo in enumerate(photos) if photo.camera),
        key=lambda index: -_focal_px(photos[index]),
    )
    for close, wide in combinations(closest_first, 2):
        rows = [np.flatnonzero(kept[i] & is_defect[i]) for i in (close, wide)]
        if not all(map(len, rows)):
            continue
        (rays, _), (others, sizes) = (
            _rays(photos[i], found[i][own].boxes)
            for i, own in zip((close, wide), rows, strict=True)
        )
        misses = lengths(rays[:, None] - others) / (_BETWEEN_LENSES + sizes / 2)
        misses += found[close].labels[rows[0], None] != found[wide].labels[rows[1]]
        for first, second in zip(*linear_sum_assignment(np.fmin(misses, 1) ** 2), strict=True):
            if misses[first, second] < 1:
                pair = (close, rows[0][first]), (wide, rows[1][second])
                near, far = ((photos[i], found[i].boxes[row]) for i, row in pair)
                index, row = pair[0 if _is_blurred(*near, *far) else 1]
                kept[index][row] = False
    for each, own, was_one in zip(found, kept, is_defect, strict=True):
        # A box that was taken out may have hidden another label on the same spot.
        while (uncovered := _is_among(each, defects_in(each[own])) & ~was_one & own).any():
            own &= ~uncovered
    return [each[own] for each, own in zip(found, kept, strict=True)]


def _is_among(boxes: Detections, some: Detections) -> NDArray[np.bool_]:
    is_same = (boxes.boxes[:, None] == some.boxes).all(axis=2)
    return np.asarray((is_same & (boxes.labels[:, None] == some.labels)).any(axis=1))


def _focal_px(photo: Photo) -> float:
    assert photo.camera
    return float(photo.camera.resized(photo.picture.size).matrix[0, 0])


def _rays(photo: Photo, boxes: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """To the middle of each box, and the angle that it spans."""
    assert photo.camera
    centres = ((boxes[:, :2] + boxes[:, 2:]) / 2).astype(float)
    sizes = lengths((boxes[:, 2:] - boxes[:, :2]).astype(float)) / _focal_px(photo)
    return photo.camera.rays(centres, photo.picture.size), sizes


def _is_blurred(close: Photo, close_box: Floats, wide: Photo, wide_box: Floats) -> bool:
    """Compares the same piece of the scene at the wide photo's scale."""
    side = max(_LEAST_CROP_PX, round(1.5 * float(max(wide_box[2:] - wide_box[:2]))))
    details = []
    for photo, box in ((close, close_box), (wide, wide_box)):
        scale = _focal_px(wide) / _focal_px(photo)
        width, height = (max(1, round(length * scale)) for length in photo.picture.size)
        grey = cv2.cvtColor(photo.picture.bgr(width, height), cv2.COLOR_BGR2GRAY)
        crop = cv2.getRectSubPix(grey, (side, side), ((box[:2] + box[2:]) * scale // 2).tolist())
        # Smoothing keeps the sensor's noise out, and dividing evens out the exposures.
        crop = cv2.GaussianBlur(crop.astype(np.float32), (0, 0), 1.0)
        details.append(float(cv2.Laplacian(crop, cv2.CV_32F).std() / (crop.std() + 1)))
    return details[0] < _BLURRED * details[1]
