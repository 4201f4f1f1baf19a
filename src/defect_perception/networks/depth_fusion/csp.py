"""YOLOv8's blocks, and its backbone."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from defect_perception.networks.blocks import conv

Conv = partial(conv.Conv, activation=nn.SiLU)


class C2f(nn.Module):
    """Half the channels pass through a chain of bottlenecks, and every link's output is kept."""

    def __init__(self, inputs: int, outputs: int, links: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.enter = Conv(inputs, 2 * half)
        self.links = nn.ModuleList(
            nn.Sequential(Conv(half, half, 3), Conv(half, half, 3)) for _ in range(links)
        )
        self.leave = Conv((2 + links) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, dim=1))
        for link in self.links:
            parts.append(parts[-1] + link(parts[-1]) if self.residual else link(parts[-1]))
        return self.leave(torch.cat(parts, dim=1))


class PyramidPooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = Conv(width, width // 2)
        self.leave = Conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, stride=1, padding=2))
        return self.leave(torch.cat(parts, dim=1))


def csp_stages(widths: Sequence[int], links: Sequence[int]) -> nn.ModuleList:
    """Four stages, which end at strides 4 to 32. `widths` begins with that of stride 2."""
    stages = [
        nn.Sequential(Conv(inputs, outputs, 3, stride=2), C2f(outputs, outputs, count, True))
        for inputs, outputs, count in zip(widths, widths[1:], links, strict=False)
    ]
    stages[0].insert(0, Conv(3, widths[0], 3, stride=2))
    stages[-1].append(PyramidPooling(widths[-1]))
    return nn.ModuleList(stages)
