"""Which boxes are right, and from that each label's threshold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.ops import box_iou

from defect_perception.detections import Detections
from defect_perception.training.data.formats.photo import LabelledPhoto

CANDIDATES = np.arange(0.05, 0.955, 0.01).round(2)
_HIGHEST, _WITHOUT_EXAMPLES = 0.7, 0.4
# An alert needs to be on the defect, not to trace its outline. Boxes that hold each other's
# centres match too.
_MATCH_IOU = 0.3
_SMOOTHING = 0.05


class Judged(NamedTuple):
    photo: LabelledPhoto
    found: Detections


class Outcome(NamedTuple):
    """An object with the score that it got, which is 0 if none, or a box where there is none."""

    photo: LabelledPhoto
    label: str
    box: NDArray[np.float32]
    score: float
    is_object: bool


class Curve(NamedTuple):
    """At each of the candidate thresholds."""

    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    f2: NDArray[np.float64]


def outcomes_of(label: str, photos: Sequence[Judged]) -> Iterator[Outcome]:
    """The photos must all come from sets that say whether the label is there."""
    for photo, found in photos:
        truth = photo.boxes[[name == label for name in photo.labels]]
        found = found[found.labels == found.names.index(label)]
        overlaps = box_iou(torch.from_numpy(found.boxes), torch.from_numpy(truth)).numpy()
        is_centred = _holds(found.boxes, truth) & _holds(truth, found.boxes).T
        overlaps[is_centred] = overlaps[is_centred].clip(min=_MATCH_IOU)
        scores = np.zeros(len(truth))
        for box, score, row in zip(found.boxes, found.scores.tolist(), overlaps, strict=True):
            if row.max(initial=0) >= _MATCH_IOU:
                scores[row.argmax()] = score
                overlaps[:, row.argmax()] = 0
            else:
                yield Outcome(photo, label, box, score, is_object=False)
        for box, score in zip(truth, scores.tolist(), strict=True):
            yield Outcome(photo, label, box, score, is_object=True)


def _holds(boxes: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.bool_]:
    """[boxes, others]: whether each holds the other's centre."""
    centres = (others[:, :2] + others[:, 2:]) / 2
    return np.asarray(((boxes[:, None, :2] < centres) & (centres < boxes[:, None, 2:])).all(axis=2))


def curve_of(outcomes: Sequence[Outcome]) -> Curve:
    is_object = np.array([outcome.is_object for outcome in outcomes], bool)
    passes = np.array([outcome.score for outcome in outcomes]) >= CANDIDATES[:, None]
    hits, boxes, objects = (passes & is_object).sum(axis=1), passes.sum(axis=1), is_object.sum()
    precision = np.where(boxes, hits / boxes.clip(min=1), np.nan)
    return Curve(precision, hits / max(objects, 1), 5 * hits / (boxes + 4 * objects).clip(min=1))


def choose_threshold(curve: Curve, lowest: float) -> float:
    """The best F2, since a miss costs more than a false alarm; smoothed, as photos are few."""
    allowed = (lowest <= CANDIDATES) & (max(lowest, _HIGHEST) >= CANDIDATES)
    candidates, f2 = CANDIDATES[allowed], curve.f2[allowed]
    if not f2.any():
        return max(lowest, _WITHOUT_EXAMPLES)
    doubt = 1e-3 * np.abs(candidates - _WITHOUT_EXAMPLES)  # Settles a tie.
    nearby = np.exp(-(((candidates[:, None] - candidates) / _SMOOTHING) ** 2) / 2)
    return float(candidates[(nearby @ f2 / nearby.sum(axis=1) - doubt).argmax()])
