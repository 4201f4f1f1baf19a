"""YOLOv5's neck: meaning flows down to the fine maps, then detail flows back up."""

from collections.abc import Sequence

from torch import Tensor, nn

from defect_perception.networks.blocks.conv import Conv, SeparableConv, doubled


class PathAggregation(nn.Module):
    """Fuses the maps at strides 8, 16 and 32, by sums, which cost less than concatenation."""

    def __init__(self, inputs: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.lateral = nn.ModuleList(Conv(*pair) for pair in zip(inputs, widths, strict=True))
        self.context = SeparableConv(coarse, coarse, 5)
        self.coarse_to_middle = Conv(coarse, middle)
        self.middle_down = SeparableConv(middle, middle, 5)
        self.middle_to_fine = Conv(middle, fine)
        self.fine_out = Conv(fine, fine, 3)
        self.fine_to_middle = SeparableConv(fine, middle, stride=2)
        self.middle_out = SeparableConv(middle, middle, 5)
        self.middle_to_coarse = SeparableConv(middle, coarse, stride=2)
        self.coarse_out = SeparableConv(coarse, coarse, 5)

    def forward(self, maps: Sequence[Tensor], detail: Tensor | None = None) -> list[Tensor]:
        fine, middle, coarse = (conv(x) for conv, x in zip(self.lateral, maps, strict=True))
        if detail is not None:
            fine = fine + detail
        coarse = self.context(coarse)
        middle = self.middle_down(middle + doubled(self.coarse_to_middle(coarse)))
        fine = self.fine_out(fine + doubled(self.middle_to_fine(middle)))
        middle = self.middle_out(middle + self.fine_to_middle(fine))
        coarse = self.coarse_out(coarse + self.middle_to_coarse(middle))
        return [fine, middle, coarse]
