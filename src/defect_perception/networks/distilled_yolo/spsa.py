"""Spatial pixel-aware self-attention, equations 8 and 9."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WINDOW = 3


class SpatialPixelAttention(nn.Module):
    """Each pixel is a mean of its neighbours' values, weighted by their content and offset."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Conv2d(width, 3 * width, 1, bias=False)
        nn.init.normal_(self.project.weight, std=0.5 * width**-0.5)  # Equation 9 does not scale.
        self.offsets = nn.Parameter(0.1 * torch.randn(_WINDOW**2, width))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).permute(0, 2, 3, 1).chunk(3, dim=3)
        affinity = query[..., None, :] * (_neighbours(key) + self.offsets)
        weights = self._by_head(affinity).sum(dim=5, keepdim=True).softmax(dim=3)
        mixed = (weights * self._by_head(_neighbours(value))).sum(dim=3)
        return mixed.flatten(3).permute(0, 3, 1, 2)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(4, (self.heads, -1))


def _neighbours(x: Tensor) -> Tensor:
    """[B, H, W, C] to [B, H, W, neighbours, C], row by row, with zeros past the edge."""
    height, width = x.shape[1:3]
    padded = functional.pad(x, (0, 0, *[_WINDOW // 2] * 4))
    steps = range(_WINDOW)
    return torch.stack([padded[:, a : a + height, b : b + width] for a in steps for b in steps], 3)
