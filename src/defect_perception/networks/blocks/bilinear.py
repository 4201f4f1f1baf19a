"""Bilinear sampling as indices and weights for a gather.

ONNX's DeformConv needs a plugin, and TensorRT has compiled GridSample wrongly.
"""

import torch
from torch import Tensor


def corners(y: Tensor, x: Tensor, height: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
    """The four pixels around each point, along a new last axis: their indices in the flattened
    map, and their weights, which are 0 past the edge. Pixels' centres are at whole numbers.
    """
    rows, row_weights = _either_side(y, height)
    columns, column_weights = _either_side(x, width)
    indices = (rows * width[..., None])[..., None] + columns[..., None, :]
    weights = row_weights[..., None] * column_weights[..., None, :]
    return indices.flatten(-2), weights.flatten(-2)


def weighted_rows(table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """[N, channels]: the sums of the rows of `table` that [N, K] indices and weights choose."""
    rows = table.index_select(0, indices.flatten()).view(*indices.shape, -1)
    return (rows * weights[..., None]).sum(dim=1)


def _either_side(place: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    before = place.detach().floor()
    sides = torch.stack([before, before + 1], dim=-1)
    # Unlike a clamp, this turns NaN into 0, so that an overflow is no index out of bounds.
    inside = torch.where(sides > 0, sides, 0).minimum(length[..., None].float() - 1)
    weights = torch.stack([1 - (place - before), place - before], dim=-1) * (sides == inside)
    return inside.long(), weights
