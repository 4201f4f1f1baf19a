"""Contrastive denoising: noisy copies of the targets, as extra queries that need no matching."""

from typing import NamedTuple

import torch
from torch import Tensor

from defect_perception.networks.predictions import Targets

_WRONG_LABELS = 0.25


class Copies(NamedTuple):
    labels: Tensor  # [B, copies]
    boxes: Tensor  # [B, copies, 4]
    hidden: Tensor  # [all, all]: what each may not attend to, with the free queries first


def noisy_copies(truth: Targets, about: int, free_queries: int) -> Copies:
    """Each group has a near copy of every target, which must become it, and then a far one, which
    must become nothing. No group sees another, and the free queries see none.
    """
    count, device = truth.labels.shape[1], truth.boxes.device
    groups = max(1, about // count)
    labels = truth.labels.clamp(min=0).repeat(1, 2 * groups)
    is_wrong = torch.rand(labels.shape, device=device) < _WRONG_LABELS
    labels = torch.where(is_wrong, torch.randint_like(labels, truth.known.shape[1]), labels)

    boxes, place = (
        truth.boxes.repeat(1, 2 * groups, 1),
        torch.arange(labels.shape[1], device=device),
    )
    half = ((boxes[..., 2:] - boxes[..., :2]) / 2).repeat(1, 1, 2)
    is_far = (place // count % 2)[:, None]
    boxes = boxes + half * (torch.rand_like(boxes) + is_far) * torch.randn_like(boxes).sign()
    start, end = boxes.unflatten(2, (2, 2)).aminmax(dim=2)

    group = torch.cat([place.new_full((free_queries,), -1), place // (2 * count)])
    hidden = (group[:, None] != group) & (group >= 0)
    return Copies(labels, torch.cat([start, end + 1], dim=2), hidden)
