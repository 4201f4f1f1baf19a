"""The teacher's terms of equations 11 to 13 in the distilled-YOLO paper.

Our heads have a score for each label, trained towards the box's IoU. The highest of a cell's
scores is therefore what the paper calls objectness: the predicted IoU.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from defect_perception.detections import Detections
from defect_perception.errors import SettingError
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.nms import survivors
from defect_perception.networks.predictions import Predictions
from defect_perception.training.losses.dense import BOX_WEIGHT, BoxLoss

_LEAST_OBJECTNESS = 0.05  # Below this a cell is background, and no candidate.
_MOST_CANDIDATES = 300


class Lesson(NamedTuple):
    predictions: Predictions
    teaches: Tensor  # [B, cells]: false for a candidate that EIoU-NMS has dropped


@torch.no_grad()
def prepare_lesson(teacher: nn.Module, *inputs: Tensor) -> Lesson:
    predictions: Predictions = teacher(*inputs)
    objectness, labels = predictions.logits.sigmoid().max(dim=2)
    teaches = (objectness < _LEAST_OBJECTNESS).cpu().numpy()
    arrays = (x.cpu().numpy() for x in (predictions.boxes, objectness, labels))
    for row, (boxes, scores, best) in enumerate(zip(*arrays, strict=True)):
        cells = np.argsort(-scores)[: min(_MOST_CANDIDATES, (~teaches[row]).sum())]
        candidates = Detections(boxes, scores, best, ())[cells]
        teaches[row, cells] = survivors(candidates, Suppression())
    return Lesson(predictions, torch.from_numpy(teaches).to(objectness.device))


def distillation_loss(
    student: Predictions, lesson: Lesson, temperature: float, box_loss: BoxLoss
) -> Tensor:
    """A sum over the cells. The class and box terms are scaled by the teacher's objectness."""
    teacher, teaches = lesson
    if student.logits.shape != teacher.logits.shape:
        raise SettingError("the teacher does not predict at the same cells as the student")
    objectness = teacher.logits.sigmoid().amax(dim=2)
    of_objects = (student.logits.sigmoid().amax(dim=2) - objectness).square()

    # A softmax over labels would say nothing with only one, so each label's sigmoid is softened.
    soft = teacher.logits / temperature
    divergence = functional.binary_cross_entropy_with_logits(
        student.logits / temperature, soft.sigmoid(), reduction="none"
    ) - functional.binary_cross_entropy_with_logits(soft, soft.sigmoid(), reduction="none")
    of_classes = temperature**2 * divergence.sum(dim=2)  # The square keeps the gradient's size.

    candidates = teaches & (objectness >= _LEAST_OBJECTNESS)
    of_boxes = box_loss(student.boxes[candidates], teacher.boxes[candidates])
    scaled = objectness[candidates] * (of_classes[candidates] + BOX_WEIGHT * of_boxes)
    return of_objects[teaches].sum() + scaled.sum()
