"""A head that predicts one box and a score for each label at every cell of every map."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.conv import SeparableConv
from defect_perception.networks.predictions import Predictions

# Starting near "nothing here" keeps the background from swamping the early steps.
PRIOR_LOGIT = math.log(0.005 / 0.995)
_PRIOR_SIZE_IN_CELLS = 3.0
_MAX_LOG_SIZE = 4.0


class DenseHead(nn.Module):
    def __init__(self, widths: Sequence[int], strides: Sequence[int], label_count: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_branch(width, label_count) for width in widths)
        self.decode = BoxDecoder(strides)

    def forward(self, maps: Sequence[Tensor]) -> Predictions:
        raw = [branch(x) for branch, x in zip(self.branches, maps, strict=True)]
        predictions: Predictions = self.decode(raw)
        return predictions


class BoxDecoder(nn.Module):
    """Turns each cell's offset and log size into pixels."""

    def __init__(self, strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = strides

    def forward(self, raw: Sequence[Tensor]) -> Predictions:
        cells, flat = cells_and_rows(raw, self.strides)
        stride = cells[:, 2:]
        centre = cells[:, :2] + flat[..., :2] * stride
        half = flat[..., 2:4].clamp(max=_MAX_LOG_SIZE).exp() * (stride * _PRIOR_SIZE_IN_CELLS / 2)
        return Predictions(torch.cat([centre - half, centre + half], dim=2), flat[..., 4:], cells)


def cells_and_rows(raw: Sequence[Tensor], strides: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The cells of all maps, and their outputs as [B, cells, channels]."""
    cells = torch.cat([_cells(x, stride) for x, stride in zip(raw, strides, strict=True)])
    return cells, torch.cat([x.flatten(2) for x in raw], dim=2).transpose(1, 2).float()


def _branch(width: int, label_count: int) -> nn.Module:
    output = nn.Conv2d(width, 4 + label_count, 1)
    assert output.bias is not None
    nn.init.normal_(output.weight, std=0.01)
    nn.init.zeros_(output.bias[:4])
    nn.init.constant_(output.bias[4:], PRIOR_LOGIT)
    return nn.Sequential(SeparableConv(width, width), output)


def _cells(feature_map: Tensor, stride: int) -> Tensor:
    rows, columns = (
        (torch.arange(count, device=feature_map.device) + 0.5) * stride
        for count in feature_map.shape[2:]
    )
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.full_like(x, stride)], dim=2).flatten(0, 1)
