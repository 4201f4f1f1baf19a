"""Adaptive progressive feature fusion: global in shallow layers, then regional, then by pixel.

Each stage weighs what the colour branch has and the depth branch lacks, and feeds that
discrepancy back into the depth branch.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from defect_perception.networks.blocks.conv import doubled
from defect_perception.networks.depth_fusion.csp import Conv
from defect_perception.networks.depth_fusion.deformable import DeformableConv

_ATROUS_RATES = (2, 4)


class GlobalFusion(nn.Module):
    """Equation 1, then convolutions of two sizes and spatial attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.ReLU(), nn.Conv2d(width, width, 1), nn.Sigmoid())
        self.scales = nn.ModuleList(
            [Conv(width, width // 2, 3), Conv(width, width // 2, 5, groups=4)]
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        gate = self.gate(colour.mean((2, 3), keepdim=True) + depth.mean((2, 3), keepdim=True))
        discrepancy = gate * (colour - depth)
        x = torch.cat([convolve(discrepancy) for convolve in self.scales], dim=1)
        salience = torch.cat([x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)], dim=1)
        return depth + x * self.spatial(salience).sigmoid()


class RegionalFusion(nn.Module):
    """Atrous convolutions, and attention to regions of 2x2 cells."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.atrous = nn.ModuleList(Conv(width, width // 2, 3, dilation=r) for r in _ATROUS_RATES)
        self.regions = nn.Conv2d(width, 1, 3, padding=1)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        discrepancy = colour - depth
        x = torch.cat([convolve(discrepancy) for convolve in self.atrous], dim=1)
        return depth + x * doubled(self.regions(functional.avg_pool2d(x, 2)).sigmoid())


class PixelFusion(nn.Module):
    """A deformable convolution aligns depth with colour, and each pixel weighs the two."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(2 * width, 18, 3, padding=1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)
        self.align = DeformableConv(width, width, groups=2)
        self.norm = nn.Sequential(nn.BatchNorm2d(width), nn.SiLU())
        self.pixels = nn.Conv2d(width, 1, 1)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        aligned = self.norm(self.align(depth, self.offsets(torch.cat([colour, depth], dim=1))))
        discrepancy = colour - aligned
        return aligned + discrepancy * self.pixels(discrepancy).sigmoid()
