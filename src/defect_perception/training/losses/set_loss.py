"""The loss of a DETR's queries: Hungarian matching, varifocal scores, and denoising."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from defect_perception.networks.predictions import Answers, Queries, Targets
from defect_perception.networks.tinydef_detr.scale import NOMINAL_SIDE
from defect_perception.training.losses.dense import BoxLoss

_LABEL_COST, _DISTANCE_WEIGHT, _OVERLAP_WEIGHT = 2.0, 5.0, 2.0  # RT-DETR's
_MATCHING_ALPHA, _BACKGROUND_WEIGHT = 0.25, 0.75
_ON_IT_IOU, _ALSO_MATCHED_IOU = 0.3, 0.5
BACKGROUND, PADDING = -1, -2


def set_loss(queries: Queries, targets: Targets, box_loss: BoxLoss, one_to_many: bool) -> Tensor:
    """Summed over the layers, for each matched query."""
    count = targets.labels.shape[1]
    place = torch.arange(queries.denoised.boxes.shape[2], device=targets.labels.device)
    copied = torch.where(place // count % 2 == 0, place % count, BACKGROUND)
    copied = torch.where(targets.labels[:, place % count] < 0, PADDING, copied)
    copied = copied.expand(len(queries.denoised.boxes), -1, -1)
    # With `one_to_many`, the dense loss has taught the selection.
    free = Answers(*(each[int(one_to_many) :] for each in queries.free))
    matched = match(free, targets, one_to_many)
    return _loss(free, matched, targets, box_loss) + _loss(
        queries.denoised, copied, targets, box_loss
    )


@torch.no_grad()
def match(answers: Answers, targets: Targets, one_to_many: bool) -> Tensor:
    """[layers, B, queries]: each query's target. Every target gets its cheapest query; with
    `one_to_many` it also gets every other that overlaps it well.
    """
    boxes, wanted = answers.boxes, targets.boxes.expand(len(answers.boxes), -1, -1, -1)
    labels = targets.labels.clamp(min=0)[:, None].expand(*boxes.shape[:3], -1)
    logits = answers.logits.gather(3, labels)
    as_object = _MATCHING_ALPHA * (-logits).sigmoid().square() * functional.softplus(-logits)
    as_nothing = (1 - _MATCHING_ALPHA) * logits.sigmoid().square() * functional.softplus(logits)
    cost = (
        _LABEL_COST * (as_object - as_nothing)
        + _DISTANCE_WEIGHT * _distance(boxes[:, :, :, None], wanted[:, :, None])
        - _OVERLAP_WEIGHT * generalized_box_iou(boxes, wanted)
    )
    overlap, nearest = box_iou(boxes, wanted).max(dim=3)
    owners = torch.where((overlap > _ALSO_MATCHED_IOU) & one_to_many, nearest, BACKGROUND)

    costs, chosen = cost.nan_to_num(0, 0, 0).cpu().numpy(), owners.cpu().numpy()
    for photo, count in enumerate((targets.labels >= 0).sum(dim=1).tolist()):
        for layer, each in enumerate(costs[:, photo, :, :count]):
            rows, columns = linear_sum_assignment(each)
            chosen[layer, photo, rows] = columns
    return torch.from_numpy(chosen).to(owners.device)


def _loss(answers: Answers, owners: Tensor, targets: Targets, box_loss: BoxLoss) -> Tensor:
    matched = owners >= 0
    which = matched.nonzero()[:, 1], owners[matched]
    predicted, wanted = answers.boxes[matched], targets.boxes[which]
    of_boxes = _OVERLAP_WEIGHT * box_loss(predicted, wanted)
    of_boxes = of_boxes + _DISTANCE_WEIGHT * _distance(predicted, wanted)

    # The varifocal loss: a score should be its box's IoU, and easy background counts for little.
    quality = box_iou(predicted.detach()[:, None], wanted[:, None]).nan_to_num()[:, 0]
    scores = torch.zeros_like(answers.logits)
    scores[matched] = quality * functional.one_hot(targets.labels[which], scores.shape[3])
    is_on_it = scores.amax(dim=3, keepdim=True) > _ON_IT_IOU  # Then it is nothing else.
    counted = (targets.known[:, None] | is_on_it) & (owners != PADDING)[..., None]
    surprise = _BACKGROUND_WEIGHT * answers.logits.detach().sigmoid().square()
    weights = torch.where(scores > 0, scores, surprise * counted)
    of_scores = functional.binary_cross_entropy_with_logits(
        answers.logits, scores, weights, reduction="sum"
    )
    return (of_scores + of_boxes.sum()) / (matched.sum() / len(owners)).clamp(min=1)


def _distance(one: Tensor, other: Tensor) -> Tensor:
    """L1, of centres and sizes."""
    return box_convert(one - other, "xyxy", "cxcywh").abs().sum(dim=-1) / NOMINAL_SIDE
