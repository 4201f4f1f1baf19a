"""YOLOv8's neck."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.conv import doubled
from defect_perception.networks.depth_fusion.csp import C2f, Conv


class CspNeck(nn.Module):
    def __init__(self, inputs: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.middle_down = C2f(inputs[2] + inputs[1], middle)
        self.fine_out = C2f(middle + inputs[0], fine)
        self.fine_to_middle = Conv(fine, fine, 3, stride=2)
        self.middle_out = C2f(fine + middle, middle)
        self.middle_to_coarse = Conv(middle, middle, 3, stride=2)
        self.coarse_out = C2f(middle + inputs[2], coarse)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        fine, middle, coarse = maps
        middle = self.middle_down(torch.cat([doubled(coarse), middle], dim=1))
        fine = self.fine_out(torch.cat([doubled(middle), fine], dim=1))
        middle = self.middle_out(torch.cat([self.fine_to_middle(fine), middle], dim=1))
        coarse = self.coarse_out(torch.cat([self.middle_to_coarse(middle), coarse], dim=1))
        return [fine, middle, coarse]
