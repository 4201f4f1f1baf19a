"""Convolutions with batch norm and an activation, which every back end fuses into one kernel."""

from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Sequential):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        activation: type[nn.ReLU | nn.SiLU | nn.Identity] = nn.ReLU,
    ) -> None:
        padding = dilation * (kernel // 2)
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False),
            nn.BatchNorm2d(outputs),
            activation(inplace=True),
        )


class SeparableConv(nn.Sequential):
    """A depthwise convolution, then a pointwise one."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(Conv(inputs, inputs, kernel, stride, groups=inputs), Conv(inputs, outputs))


def doubled(feature_map: Tensor, mode: str = "nearest") -> Tensor:
    return functional.interpolate(feature_map, scale_factor=2.0, mode=mode)
