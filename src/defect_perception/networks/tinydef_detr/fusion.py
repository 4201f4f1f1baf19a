"""RT-DETR's fusion block, whose convolutions train with a 1x1 branch beside them."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from defect_perception.networks.blocks.conv import Conv
from defect_perception.networks.blocks.folding import Foldable


class RepConv(Foldable):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide = Conv(width, width, 3, activation=nn.Identity)
        self.narrow = Conv(width, width, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(self.wide(x) + self.narrow(x))

    def folded(self) -> nn.Module:
        branches: tuple[Any, Any] = self.wide, self.narrow
        wide, narrow = (fuse_conv_bn_eval(conv, norm) for conv, norm, _ in branches)
        wide.weight.data += functional.pad(narrow.weight.data, [1] * 4)
        wide.bias.data += narrow.bias.data
        return nn.Sequential(wide, nn.SiLU())


class Fusion(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        half = outputs // 2
        self.deep = nn.Sequential(
            Conv(inputs, half, activation=nn.SiLU), *(RepConv(half) for _ in range(depth))
        )
        self.shallow = Conv(inputs, half, activation=nn.SiLU)
        self.leave = Conv(half, outputs, activation=nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        return self.leave(self.deep(x) + self.shallow(x))
