"""Coordinate attention, equations 3 to 7."""

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.conv import Conv

_REDUCTION, _LEAST_WIDTH = 32, 8


class CoordinateAttention(nn.Module):
    """Gates each row and each column by its own mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(_LEAST_WIDTH, width // _REDUCTION)
        self.shared = Conv(width, hidden)
        self.rows = nn.Conv2d(hidden, width, 1)
        self.columns = nn.Conv2d(hidden, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        means = torch.cat([x.mean(dim=3), x.mean(dim=2)], dim=2)[..., None]
        rows, columns = self.shared(means).split(list(x.shape[2:]), dim=2)
        return x * self.rows(rows).sigmoid() * self.columns(columns).sigmoid().transpose(2, 3)
