"""The recognition layer: each map selects, channel by channel, among neighbouring scales."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from defect_perception.networks.blocks.conv import SeparableConv, doubled

_REDUCTION = 4


class ScaleFusion(nn.Module):
    """Fuses maps of one width, finest first: down to the finest, then up again."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.downward = nn.ModuleList(_Select(width) for _ in range(levels - 1))
        self.upward = nn.ModuleList(_Select(width) for _ in range(levels - 1))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        fused = list(maps)
        for level, select in reversed(list(enumerate(self.downward))):
            fused[level] = select(fused[level], doubled(fused[level + 1]))
        for level, select in enumerate(self.upward, start=1):
            fused[level] = select(fused[level], functional.avg_pool2d(fused[level - 1], 2))
        return fused


class _Select(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.share = nn.Sequential(
            nn.Conv2d(2 * width, width // _REDUCTION, 1),
            nn.ReLU(),
            nn.Conv2d(width // _REDUCTION, width, 1),
            nn.Sigmoid(),
        )
        self.convolve = SeparableConv(width, width, 5)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        squeezed = torch.cat([x.mean((2, 3), keepdim=True) for x in (own, other)], dim=1)  # F_sq
        return self.convolve(own + self.share(squeezed) * (other - own))
