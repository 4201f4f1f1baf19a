"""The EIoU loss: CIoU's aspect term, split into one for the width and one for the height."""

import torch
from torch import Tensor

_EPSILON = 1e-7


def eiou_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    """[N], for two sets of [N, 4] boxes."""
    low, high, wanted_low, wanted_high = *predicted.chunk(2, dim=1), *wanted.chunk(2, dim=1)
    size, wanted_size = high - low, wanted_high - wanted_low
    shared = (torch.minimum(high, wanted_high) - torch.maximum(low, wanted_low)).clamp(min=0)
    union = size.prod(dim=1) + wanted_size.prod(dim=1) - shared.prod(dim=1)
    hull = (torch.maximum(high, wanted_high) - torch.minimum(low, wanted_low)).square() + _EPSILON
    distance = ((low + high - wanted_low - wanted_high) / 2).square().sum(dim=1) / hull.sum(dim=1)
    sides = ((size - wanted_size).square() / hull).sum(dim=1)
    return 1 - shared.prod(dim=1) / (union + _EPSILON) + distance + sides
