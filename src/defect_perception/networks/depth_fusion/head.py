"""YOLOv8's head: one path for the labels, and one for a distribution over each side's distance."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.dense_head import PRIOR_LOGIT, cells_and_rows
from defect_perception.networks.depth_fusion.csp import Conv
from defect_perception.networks.predictions import Predictions

_BINS = 16
_PRIOR_SLOPE = 0.5  # Untrained boxes reach about 1.5 cells each way, not 7.5.


class DistributionHead(nn.Module):
    def __init__(self, widths: Sequence[int], strides: Sequence[int], label_count: int) -> None:
        super().__init__()
        near_first = -_PRIOR_SLOPE * torch.arange(_BINS).repeat(4)
        nothing_here = torch.full((label_count,), PRIOR_LOGIT)
        self.sides = nn.ModuleList(_path(w, max(32, widths[0] // 2), near_first) for w in widths)
        self.labels = nn.ModuleList(_path(w, widths[0], nothing_here) for w in widths)
        self.decode = _SideDecoder(strides)

    def forward(self, maps: Sequence[Tensor]) -> Predictions:
        paths = zip(self.sides, self.labels, maps, strict=True)
        return self.decode([torch.cat([sides(x), labels(x)], dim=1) for sides, labels, x in paths])


class _SideDecoder(nn.Module):
    def __init__(self, strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = strides

    def forward(self, raw: Sequence[Tensor]) -> Predictions:
        cells, flat = cells_and_rows(raw, self.strides)
        sides = flat[..., : 4 * _BINS].unflatten(2, (4, _BINS))
        bins = torch.arange(_BINS, device=flat.device, dtype=flat.dtype)
        reach = (sides.softmax(dim=3) * bins).sum(dim=3) * cells[:, 2:]
        boxes = torch.cat([cells[:, :2] - reach[..., :2], cells[:, :2] + reach[..., 2:]], dim=2)
        return Predictions(boxes, flat[..., 4 * _BINS :], cells, sides)


def _path(inputs: int, width: int, bias: Tensor) -> nn.Module:
    output = nn.Conv2d(width, len(bias), 1)
    nn.init.normal_(output.weight, std=0.01)
    output.bias = nn.Parameter(bias.clone())
    return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3), output)
