"""SPD: halves a map's size by moving each 2x2 patch into channels, where a stride drops pixels."""

from torch import nn

from defect_perception.networks.blocks.conv import Conv


class SpaceToDepth(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.PixelUnshuffle(2), Conv(4 * inputs, outputs, 3, activation=nn.SiLU))
