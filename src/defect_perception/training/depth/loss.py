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
_SURELY_FAR, _ENCLOSED, _SURELY_NEAR = -2.5, 0.5, 1.5  # Logits.


def exact_loss(layers: Layers, exact: Tensor) -> Tensor:
    """Which layer each pixel shows, and that layer's depth."""
    cover = cover_of(exact)
    is_ground = functional.max_pool2d(cover, 3, stride=1, padding=1) == 0
    of_ground = _mean_over((layers.ground - exact).abs(), is_ground)
    of_hardware = _mean_over((layers.hardware - exact).abs(), exact > _HARDWARE_FROM + 0.1)
    return _entropy(layers.cover, cover).mean() + 2 * of_ground + of_hardware


def cover_of(exact: Tensor) -> Tensor:
    return (4 * (exact - _HARDWARE_FROM) + 0.5).clamp(0, 1)


def real_loss(cover: Tensor, own: Tensor, targets: DepthTargets, trusts_near: bool) -> Tensor:
    """`own` is the network's `cover` for the plain, mirrored photo, and a harder view must agree
    with its sure, thin lines. Left at that, it would teach itself that all is near. So outside the
    labelled boxes, half of any photo counts as far, and so does any broad blob.
    """
    furthest = own.flatten(1)[:, ::7].quantile(_FAR_SHARE, dim=1)[:, None, None]
    is_blob = _shaped(own, cv2.MORPH_OPEN, _BROAD_PX) > 0
    is_far = ((own < furthest.clamp(min=_SURELY_FAR)) | is_blob) & ~targets.in_a_box
    is_line = (own > _SURELY_NEAR) & (_shaped(own, cv2.MORPH_OPEN, _THIN_PX) < 0) & ~is_far
    # Of a disc in close-up it sees only the outline at first.
    is_enclosed = (_shaped(own, cv2.MORPH_CLOSE, _BROAD_PX) > _ENCLOSED) & targets.in_a_box
    is_near, is_pasted = (is_line | is_enclosed) & trusts_near, cover_of(targets.pasted) == 1
    weights = (is_far + _OWN_WEIGHT * is_near).clamp(min=_DOUBT_WEIGHT) * (targets.pasted == 0)
    return (_entropy(cover, (is_near | is_pasted).float()) * (weights + is_pasted)).mean()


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
