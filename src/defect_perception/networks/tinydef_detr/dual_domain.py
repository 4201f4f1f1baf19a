"""CSDMAM: large kernels and attention in both domains, on a quarter of the channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from defect_perception.networks.blocks.conv import Conv
from defect_perception.networks.blocks.folding import Foldable

_FIRST_WEIGHT = 0.1  # Of the depthwise kernels, so that the module begins close to its residual.


class FrequencyAttention(nn.Module):
    """FSCA. The paper scales each channel's spectrum by one number and transforms it back. The DFT
    is linear, so that is the same as scaling the channel, and TensorRT has no DFT.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_spectrum = nn.Conv2d(width, width, 1)  # A_c
        self.of_space = nn.Conv2d(width, width, 1)  # A_sc

    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean((2, 3), keepdim=True)
        gate = self.of_spectrum(mean)
        return x * (gate * self.of_space(gate * mean))


class DepthwiseBranches(Foldable):
    """A square kernel, two strips and a point. Their outputs are summed, so the kernels can be."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self._size = size
        self.kernels = nn.ParameterList(
            torch.randn(width, 1, *shape) * _FIRST_WEIGHT / (shape[0] * shape[1]) ** 0.5
            for shape in ((size, size), (1, size), (size, 1), (1, 1))
        )

    def kernel(self) -> Tensor:
        return torch.stack([_centred(each, self._size) for each in self.kernels]).sum(dim=0)

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.kernel(), padding=self._size // 2, groups=x.shape[1])

    def folded(self) -> nn.Conv2d:
        width, size = len(self.kernels[0]), self._size
        conv = nn.Conv2d(width, width, size, padding=size // 2, groups=width, bias=False)
        conv.weight = nn.Parameter(self.kernel().detach())
        return conv


class DualDomainAttention(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.Conv2d(width, width, 1), nn.GELU())
        self.spatial = DepthwiseBranches(width, kernel)
        self.frequency = FrequencyAttention(width)
        self.leave = nn.Sequential(nn.ReLU(), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        entered = self.enter(x)
        return self.leave(x + self.spatial(entered) + self.frequency(entered))


def _centred(kernel: Tensor, size: int) -> Tensor:
    above, left = ((size - side) // 2 for side in kernel.shape[2:])
    return functional.pad(kernel, (left, left, above, above))


class CrossStageAttention(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self._parts = [width // 4, width - width // 4]
        self.enter = Conv(width, width, activation=nn.SiLU)
        self.attend = DualDomainAttention(width // 4, kernel)
        self.leave = Conv(width, width, activation=nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        branch, identity = self.enter(x).split(self._parts, dim=1)
        return self.leave(torch.cat([self.attend(branch), identity], dim=1))
