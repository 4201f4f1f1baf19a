"""Chooses each label's threshold on photos that were kept out of training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torchvision.ops import box_iou

from defect_perception.detections import Detections
from defect_perception.training.datasets import LabelledPhoto

_CANDIDATES = np.arange(0.3, 0.705, 0.01)  # Below this, false boxes swamp a stream.
_WITHOUT_EXAMPLES = 0.4
_MATCH_IOU = 0.3  # An alert needs to be on the defect, not to trace its outline.
_SMOOTHING = 0.05


class Judged(NamedTuple):
    photo: LabelledPhoto
    found: Detections


def choose_threshold(label: str, photos: Sequence[Judged]) -> float:
    """The best F2, since a miss costs more than a false alarm; smoothed, as photos are few.

    The photos must all come from sets that say whether the label is there.
    """
    right: list[float] = []
    wrong: list[float] = []
    objects = 0
    for photo, found in photos:
        truth = photo.boxes[[name == label for name in photo.labels]]
        found = found[found.labels == found.names.index(label)]
        objects += len(truth)
        overlaps = box_iou(torch.from_numpy(found.boxes), torch.from_numpy(truth)).numpy()
        for score, row in zip(found.scores, overlaps, strict=True):
            if row.max(initial=0) >= _MATCH_IOU:
                right.append(score)
                overlaps[:, row.argmax()] = 0
            else:
                wrong.append(score)
    if not right:
        return _WITHOUT_EXAMPLES
    hits, false = ((np.array(s) >= _CANDIDATES[:, None]).sum(axis=1) for s in (right, wrong))
    f2 = 5 * hits / (hits + false + 4 * objects)
    nearby = np.exp(-(((_CANDIDATES[:, None] - _CANDIDATES) / _SMOOTHING) ** 2) / 2)
    return round(float(_CANDIDATES[(nearby @ f2 / nearby.sum(axis=1)).argmax()]), 2)
