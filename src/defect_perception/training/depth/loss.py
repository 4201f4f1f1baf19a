"""Losses for depth: against exact maps, and for real photos, which have none."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from defect_perception.networks.depth_lite import Layers
from defect_perception.training.depth.batches import DepthTargets

_HARDWARE_FROM = 0.45  # Of an exact map, in which the nearest hardware is about 1.
_NEAR_WEIGHT = 2.0  # Thin, near things are few pixels, and are what matters.
_FAR_SHARE = 0.55  # Of a real photo.
_THIN_PX, _BROAD_PX = 7, 21
_OWN_WEIGHT, _DOUBT_WEIGHT = 0.3, 0.18  # A pixel that no rule speaks of leans to far.
_SURELY_FAR, _SURELY_NEAR = -2.5, 1.5  # Logits.
_SHARPENING = 2.5


def exact_loss(layers: Layers, exact: Tensor) -> Tensor:
    """Which layer each pixel shows, and that layer's depth."""
    cover = cover_of(exact)
    is_ground = functional.max_pool2d(cover, 3, stride=1, padding=1) == 0
    of_ground = _mean_over((layers.ground - exact).abs(), is_ground)
    of_hardware = _mean_over((layers.hardware - exact).abs(), exact > _HARDWARE_FROM + 0.1)
    return _entropy(layers.cover, cover).mean() + 2 * of_ground + of_hardware


def cover_of(exact: Tensor) -> Tensor:
    return (4 * (exact - _HARDWARE_FROM) + 0.5).clamp(0, 1)


def self_taught_loss(
    cover: Tensor, own: Tensor, targets: DepthTargets, trusts_near: bool
) -> Tensor:
    """`own` is the network's `cover` for the plain, mirrored photo, and a harder view must agree
    with its sure, thin lines. This drifts within minutes, so it only makes the teacher.
    """
    is_far = _is_far(own, targets)
    is_line = (own > _SURELY_NEAR) & (_shaped(own, cv2.MORPH_OPEN, _THIN_PX) < 0) & ~is_far
    is_near = is_line & trusts_near
    weights = (is_far + _OWN_WEIGHT * is_near).clamp(min=_DOUBT_WEIGHT)
    return _real_loss(cover, is_near.float(), weights, targets)


def taught_loss(cover: Tensor, taught: Tensor, targets: DepthTargets) -> Tensor:
    """`taught` is a fixed teacher's `cover` for the plain photo. The target is a surer copy."""
    # Of a disc in close-up the teacher sees only the outline.
    filled = torch.where(targets.in_a_box, _shaped(taught, cv2.MORPH_CLOSE, _THIN_PX), taught)
    is_far = _is_far(taught, targets)
    wanted = (_SHARPENING * filled).sigmoid() * ~is_far
    return _real_loss(cover, wanted, is_far.float().clamp(min=_OWN_WEIGHT), targets)


def _is_far(cover: Tensor, targets: DepthTargets) -> Tensor:
    """Outside the labelled boxes, half of any photo is far, and so is any broad blob."""
    furthest = cover.flatten(1)[:, ::7].quantile(_FAR_SHARE, dim=1)[:, None, None]
    is_blob = _shaped(cover, cv2.MORPH_OPEN, _BROAD_PX) > 0
    return ((cover < furthest.clamp(min=_SURELY_FAR)) | is_blob) & ~targets.in_a_box


def _real_loss(cover: Tensor, wanted: Tensor, weights: Tensor, targets: DepthTargets) -> Tensor:
    is_pasted = cover_of(targets.pasted) == 1
    weights = weights * (targets.pasted == 0) + is_pasted
    return (_entropy(cover, wanted.maximum(is_pasted.float())) * weights).mean()


def _shaped(values: Tensor, operation: int, side: int) -> Tensor:
    """Opening removes the peaks that are narrower than `side`, and closing the gaps."""
    window = np.ones((side, side), np.uint8)
    maps = [cv2.morphologyEx(each, operation, window) for each in values.cpu().numpy()]
    return torch.from_numpy(np.stack(maps)).to(values.device)


def box_loss(cover: Tensor, boxes: Tensor) -> Tensor:
    """An object spans its box, so each line across the box meets something near. Which pixels
    those are is left to the network: the box itself is never a target.
    """
    shortfalls = [cover.new_zeros(())]
    for logits, own_boxes in zip(cover, boxes.round().int().tolist(), strict=True):
        for x1, y1, x2, y2 in own_boxes:
            if min(x2 - x1, y2 - y1) >= 4:
                across = logits[y1:y2, x1:x2]
                across = across if x2 - x1 > y2 - y1 else across.T
                nearest = across.topk(max(2, len(across) // 6), dim=0).values
                shortfalls.append(functional.softplus(-nearest).mean())
    return torch.stack(shortfalls).sum() / len(cover)


def _entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits, wanted, reduction="none", pos_weight=logits.new_tensor(_NEAR_WEIGHT)
    )


def _mean_over(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
