"""EEConv: a convolution with three difference convolutions beside it, summed into one kernel."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from defect_perception.networks.blocks.folding import Foldable

GAIN = 0.25  # Eight differences add up in the centre, and Adam moves each as far as any weight.


class EdgeConv(Foldable):
    """Takes the place of `plain`. The differences begin at 0, so trained weights still hold."""

    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        assert plain.bias is None  # A norm follows.
        self.weight = plain.weight
        self._layout: dict[str, Any] = {
            name: getattr(plain, name) for name in ("stride", "padding", "groups")
        }
        channels = plain.weight.shape[:2]
        self.central = nn.Parameter(torch.zeros(*channels, 3, 3))
        self.horizontal = nn.Parameter(torch.zeros(*channels, 3, 1))
        self.vertical = nn.Parameter(torch.zeros(*channels, 1, 3))

    def kernel(self) -> Tensor:
        """Each neighbour less the centre, left less right, and above less below."""
        centre = functional.pad(self.central.sum((2, 3), keepdim=True), [1] * 4)
        opposed = self.central.new_tensor([1, 0, -1])
        edges = self.central - centre + self.horizontal * opposed + self.vertical * opposed[:, None]
        return self.weight + functional.pad(GAIN * edges, [self.weight.shape[2] // 2 - 1] * 4)

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.kernel(), **self._layout)

    def folded(self) -> nn.Conv2d:
        outputs, inputs, size, _ = self.weight.shape
        conv = nn.Conv2d(inputs * self._layout["groups"], outputs, size, bias=False, **self._layout)
        conv.weight = nn.Parameter(self.kernel().detach())
        return conv


def enhance_edges(backbone: nn.Module) -> None:
    """In each block, replaces the second convolution, which refines what the first has found."""
    for name, module in list(backbone.named_modules()):
        if name.endswith((".conv2", ".conv_dw")) and isinstance(module, nn.Conv2d):
            backbone.set_submodule(name, EdgeConv(module))
