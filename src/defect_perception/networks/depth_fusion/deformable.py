"""A 3x3 deformable convolution (equation 2), from gathers and a plain convolution."""

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.bilinear import corners, weighted_rows

_TAPS = 9


class DeformableConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, groups: int = 1) -> None:
        super().__init__()
        self.decode = _Taps()  # The name keeps it in FP32, where pixel indices are exact.
        self.mix = nn.Conv2d(inputs * _TAPS, outputs, 1, groups=groups, bias=False)

    def forward(self, x: Tensor, offsets: Tensor) -> Tensor:
        """`offsets` is [B, 18, H, W]: down and across for each tap, row by row."""
        batch, channels, height, width = x.shape
        pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
        taps = weighted_rows(pixels, *self.decode(offsets)).view(-1, _TAPS, channels)
        return self.mix(taps.transpose(1, 2).reshape(batch, height, width, -1).permute(0, 3, 1, 2))


class _Taps(nn.Module):
    """The pixels around each tap, as [taps, 4]: rows of the flattened batch, and their weights."""

    def forward(self, offsets: Tensor) -> tuple[Tensor, Tensor]:
        batch, _, height, width = offsets.shape
        down, across = offsets.float().permute(0, 2, 3, 1).unflatten(3, (_TAPS, 2)).unbind(4)

        def count(length: int) -> Tensor:
            return torch.arange(length, device=offsets.device)

        y = down + count(height)[:, None, None] + (count(_TAPS) // 3 - 1)
        x = across + count(width)[:, None] + (count(_TAPS) % 3 - 1)
        indices, weights = corners(y, x, *torch.tensor([[height], [width]], device=offsets.device))
        first_rows = (count(batch) * height * width).view(-1, 1, 1, 1, 1)
        return (indices + first_rows).view(-1, 4), weights.view(-1, 4)
