"""The Focaler-Wise-SIoU loss, equations 3 to 14."""

import torch
from torch import Tensor, nn

_FULL_OVERLAP = 0.95  # u; d is 0.
_SHAPE_POWER = 4
_MOMENTUM, _ALPHA, _DELTA = 0.01, 1.7, 2.7
_TINY = 1e-6


class FocalerWiseSiou(nn.Module):
    mean_gap: Tensor  # The moving mean of 1 - IoU.

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean_gap", torch.ones(()))

    def forward(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        """[N], for two sets of [N, 4] boxes."""
        size, wanted_size = (box[:, 2:] - box[:, :2] for box in (predicted, wanted))
        shared = predicted[:, 2:].minimum(wanted[:, 2:]) - predicted[:, :2].maximum(wanted[:, :2])
        overlap = shared.relu().prod(dim=1)
        iou = overlap / (size.prod(dim=1) + wanted_size.prod(dim=1) - overlap + _TINY)

        offset = (predicted - wanted).unflatten(1, (2, 2)).mean(dim=1)
        phi = (offset.abs().amin(dim=1) / (offset.norm(dim=1) + 1e-4)).asin()
        angle = (2 * phi).sin() - 2
        enclosing = size + wanted_size - shared
        distance = 2 - (angle[:, None] * (offset / enclosing).square()).exp().sum(dim=1)
        misshapen = (size - wanted_size).abs() / size.maximum(wanted_size)
        shape = (1 - (-misshapen).exp()).pow(_SHAPE_POWER).sum(dim=1)
        geometric = 1 - (iou / _FULL_OVERLAP).clamp(max=1) + (distance + shape) / 2

        gap = 1 - iou.detach()
        beta = gap / (self.mean_gap + _TINY)
        if gap.mean().isfinite():  # Not so without boxes, or after an overflow.
            self.mean_gap.lerp_(gap.mean(), _MOMENTUM)
        return geometric * beta / (_DELTA * _ALPHA ** (beta - _DELTA))
