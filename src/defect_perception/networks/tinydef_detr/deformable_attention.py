"""Each query samples a few points around its box, on every map, by gather."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.bilinear import corners, weighted_rows
from defect_perception.networks.tinydef_detr.scale import STRIDES, Scale

Shapes = Sequence[Sequence[int]]  # The height and width of each map.


class DeformableAttention(nn.Module):
    def __init__(self, scale: Scale) -> None:
        super().__init__()
        width, self._layout = scale.width, (scale.heads, len(STRIDES), scale.points)
        self.offsets = nn.Linear(width, 2 * math.prod(self._layout))
        self.shares = nn.Linear(width, math.prod(self._layout))
        self.values = nn.Linear(width, width)
        self.decode = _Samples()  # The name keeps it in FP32, where pixel indices are exact.
        self.leave = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

        # At first each head looks along its own direction, from the centre to the box's edge.
        turns = torch.arange(scale.heads) * (2 * math.pi / scale.heads)
        directions = torch.stack([turns.cos(), turns.sin()], dim=1)
        directions /= directions.abs().amax(dim=1, keepdim=True)
        first = directions[:, None, None] * torch.arange(1, scale.points + 1)[:, None]
        self.offsets.bias = nn.Parameter(first.expand(*self._layout, 2).flatten())
        for blank in (self.offsets.weight, self.shares.weight, self.shares.bias):
            nn.init.zeros_(blank)

    def forward(
        self, queries: Tensor, position: Tensor, boxes: Tensor, memory: Tensor, shapes: Shapes
    ) -> Tensor:
        placed, heads = queries + position, self._layout[0]
        offsets = self.offsets(placed).unflatten(2, (*self._layout, 2))
        shares = self.shares(placed).unflatten(2, (heads, -1)).softmax(dim=3)
        values = self.values(memory).view(-1, memory.shape[2] // heads)
        sampled = weighted_rows(values, *self.decode(boxes, offsets, shares, shapes))
        return self.norm(queries + self.leave(sampled.view(queries.shape)))


class _Samples(nn.Module):
    """For each head of each query: rows of the flattened values, and their weights."""

    def forward(
        self, boxes: Tensor, offsets: Tensor, shares: Tensor, shapes: Shapes
    ) -> tuple[Tensor, Tensor]:
        batch, queries, heads, levels, points, _ = offsets.shape
        areas = [height * width for height, width in shapes]
        first_cells = [sum(areas[:level]) for level in range(levels)]
        by_level = zip(shapes, STRIDES, first_cells, strict=True)
        table = [
            [*shape, stride, first] for shape, stride, first in by_level for _ in range(points)
        ]
        height, width, stride, first_cell = torch.tensor(table, device=boxes.device).unbind(1)

        start, end = boxes[:, :, None, None].chunk(2, dim=4)
        pixels = (start + end + offsets.float().flatten(3, 4) * (end - start) / points) / 2
        x, y = (pixels / stride[:, None] - 0.5).unbind(4)
        cells, weights = corners(y, x, height, width)
        photo, head = (torch.arange(count, device=boxes.device) for count in (batch, heads))
        first_rows = (photo.view(-1, 1, 1, 1) * sum(areas) + first_cell) * heads + head[:, None]
        rows, weights = cells * heads + first_rows[..., None], weights * shares[..., None]
        return rows.view(batch * queries * heads, -1), weights.view(batch * queries * heads, -1)
