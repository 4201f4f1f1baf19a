"""A 3x3 deformable convolution (equation 2), from gathers and a plain convolution.

ONNX's DeformConv needs a plugin, and TensorRT has compiled GridSample wrongly.
"""

import torch
from torch import Tensor, nn

_TAPS = 9


class DeformableConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, groups: int = 1) -> None:
        super().__init__()
        self.decode = _Corners()  # The name keeps it in FP32, where pixel indices are exact.
        self.mix = nn.Conv2d(inputs * _TAPS, outputs, 1, groups=groups, bias=False)

    def forward(self, x: Tensor, offsets: Tensor) -> Tensor:
        """`offsets` is [B, 18, H, W]: down and across for each tap, row by row."""
        batch, channels, height, width = x.shape
        indices, weights = self.decode(offsets)
        pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
        corners = pixels.index_select(0, indices.flatten()).view(4, -1, _TAPS, channels)
        taps = (corners * weights.view(4, -1, _TAPS, 1)).sum(dim=0)
        return self.mix(taps.transpose(1, 2).reshape(batch, height, width, -1).permute(0, 3, 1, 2))


class _Corners(nn.Module):
    """The four pixels around each tap, as [4, B, H, W, taps]: rows of the flattened batch, and
    bilinear weights, which are 0 past the edge.
    """

    def forward(self, offsets: Tensor) -> tuple[Tensor, Tensor]:
        batch, _, height, width = offsets.shape
        down, across = offsets.float().permute(0, 2, 3, 1).unflatten(3, (_TAPS, 2)).unbind(4)

        def count(length: int) -> Tensor:
            return torch.arange(length, device=offsets.device)

        y = down + count(height)[:, None, None] + (count(_TAPS) // 3 - 1)
        x = across + count(width)[:, None] + (count(_TAPS) % 3 - 1)
        rows, row_weights = _either_side(y, height)
        columns, column_weights = _either_side(x, width)
        first_rows = (count(batch) * height)[:, None, None, None]
        indices = (rows + first_rows)[:, None] * width + columns
        return indices.flatten(0, 1), (row_weights[:, None] * column_weights).flatten(0, 1)


def _either_side(place: Tensor, length: int) -> tuple[Tensor, Tensor]:
    before = place.floor()
    sides = torch.stack([before, before + 1])
    inside = sides.clamp(0, length - 1)
    weights = torch.stack([1 - (place - before), place - before]) * (sides == inside)
    return inside.long(), weights
