"""The detection loss of a dense head, for sets that each label only some classes."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from defect_perception.networks.predictions import Predictions, Targets

_CELLS_PER_OBJECT = 8
_CENTRE_RADIUS_IN_CELLS = 2.5
_OBJECT_SIZE_IN_CELLS = (2.0, 16.0)  # The longer side of what a map is asked to find.
_SCORE_POWER, _OVERLAP_POWER = 0.5, 3.0
BOX_WEIGHT = 3.0
_DISTRIBUTION_WEIGHT = 0.2  # Relative to the box loss, as in YOLOv8.

BoxLoss = Callable[[Tensor, Tensor], Tensor]


def detection_loss(
    predictions: Predictions, targets: Targets, box_loss: BoxLoss
) -> tuple[Tensor, Tensor]:
    """Cross-entropy on the scores, whose target is the box's quality, plus the box loss.

    Returns the sum over the cells, and the weight of the objects, by which to divide it.
    """
    owner, quality = assign_cells(predictions, targets)
    matched = quality > 0
    labels = _labels_of_each_box(targets, predictions.logits.shape[2])
    wanted = labels.take_along_dim(owner[..., None], dim=1) * quality[..., None]
    # A set is silent on the classes that it does not label, except at a labelled object itself:
    # that string is no balloon.
    counted = targets.known[:, None, :] | matched[..., None]
    score_loss = functional.binary_cross_entropy_with_logits(
        predictions.logits, wanted, counted.float(), reduction="sum"
    )
    boxes = targets.boxes.gather(1, owner[..., None].expand(-1, -1, 4))
    misfit = box_loss(predictions.boxes[matched], boxes[matched])
    if predictions.sides is not None:
        cells = predictions.cells.expand(len(boxes), -1, -1)[matched]
        focal = distribution_focal_loss(predictions.sides[matched], cells, boxes[matched])
        misfit = misfit + _DISTRIBUTION_WEIGHT * focal
    total = score_loss + BOX_WEIGHT * (misfit * quality[matched]).sum()
    return total, quality.sum().clamp(min=1)


def _labels_of_each_box(targets: Targets, label_count: int) -> Tensor:
    """[B, objects, labels]. One box may have two: a broken pin insulator is an insulator too."""
    own = functional.one_hot(targets.labels + 1, label_count + 1)[..., 1:].float()
    is_same = (targets.boxes[:, :, None] == targets.boxes[:, None]).all(dim=3)
    return (is_same.float() @ own).clamp(max=1)


def distribution_focal_loss(sides: Tensor, cells: Tensor, boxes: Tensor) -> Tensor:
    """[N]: cross-entropy with the two bins on either side of each true distance."""
    bins = torch.arange(sides.shape[2], device=sides.device)
    reach = torch.cat([cells[:, :2] - boxes[:, :2], boxes[:, 2:] - cells[:, :2]], dim=1)
    reach = (reach / cells[:, 2:]).clamp(0, len(bins) - 1)
    wanted = (1 - (reach[..., None] - bins).abs()).relu()
    return -(wanted * sides.log_softmax(dim=2)).sum(dim=2).mean(dim=1)


@torch.no_grad()
def assign_cells(predictions: Predictions, targets: Targets) -> tuple[Tensor, Tensor]:
    """Task-aligned assignment: each object takes the nearby cells that already predict it best.

    Returns, for each cell, its object's index and its target score, which is 0 for background.
    """
    cell_count = len(predictions.cells)
    overlap = torch.stack(
        [box_iou(*pair) for pair in zip(targets.boxes, predictions.boxes, strict=True)]
    ).nan_to_num()
    label_index = targets.labels.clamp(min=0)[..., None].expand(-1, -1, cell_count)
    score = predictions.logits.sigmoid().transpose(1, 2).gather(1, label_index)
    fitness = score**_SCORE_POWER * overlap**_OVERLAP_POWER * _may_predict(predictions, targets)

    chosen = torch.zeros_like(fitness, dtype=torch.bool)
    chosen.scatter_(2, fitness.topk(min(_CELLS_PER_OBJECT, cell_count), dim=2).indices, True)
    chosen &= fitness > 0
    owner = (overlap * chosen).argmax(dim=1)
    chosen &= functional.one_hot(owner, fitness.shape[1]).transpose(1, 2).bool()

    fitness = fitness * chosen
    best_overlap = (overlap * chosen).amax(dim=2, keepdim=True)
    quality = fitness / fitness.amax(dim=2, keepdim=True).clamp(min=1e-20) * best_overlap
    return owner, quality.amax(dim=1)


def _may_predict(predictions: Predictions, targets: Targets) -> Tensor:
    """[B, objects, cells]: the cells near an object's centre, on the maps that suit its size."""
    position, stride = predictions.cells[:, :2], predictions.cells[:, 2]
    centre = (targets.boxes[..., None, :2] + targets.boxes[..., None, 2:]) / 2
    size = targets.boxes[..., None, 2:] - targets.boxes[..., None, :2]
    # At least a cell each way, so that an object smaller than a cell still has some.
    reach = (size / 2).clamp(min=stride[:, None], max=_CENTRE_RADIUS_IN_CELLS * stride[:, None])
    near = ((position - centre).abs() <= reach).all(dim=3)
    size_in_cells = size.amax(dim=3) / stride
    large_enough = (size_in_cells >= _OBJECT_SIZE_IN_CELLS[0]) | (stride == stride.min())
    small_enough = (size_in_cells <= _OBJECT_SIZE_IN_CELLS[1]) | (stride == stride.max())
    return near & large_enough & small_enough & (targets.labels >= 0)[..., None]
