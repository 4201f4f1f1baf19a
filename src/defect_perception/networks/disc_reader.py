"""`disc-reader`: a small U-Net that maps a straightened string. It sees four discs to each side."""

from torch import Tensor, nn

from defect_perception.inference.reader.maps import Map
from defect_perception.networks.blocks.conv import Conv, doubled
from defect_perception.networks.network import normalised

_STEM, _FINE, _MIDDLE, _COARSE = 16, 32, 64, 96
_PRIOR_LOGIT = -3.0


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        last = Conv(width, width, 3, activation=nn.Identity)
        nn.init.constant_(last.get_parameter("1.weight"), 0.3)
        self.path = nn.Sequential(Conv(width, width, 3, dilation=dilation), last)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.path(x)).relu()


class DiscReader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stem = Conv(3, _STEM, 3, stride=2)
        self.backbone = nn.ModuleList(
            [
                nn.Sequential(stem, Conv(_STEM, _FINE, 3, stride=2), Conv(_FINE, _FINE, 3)),
                nn.Sequential(Conv(_FINE, _MIDDLE, 3, stride=2), _Residual(_MIDDLE)),
                nn.Sequential(Conv(_MIDDLE, _COARSE, 3, stride=2), _Residual(_COARSE)),
            ]
        )
        self.coarse_to_middle = Conv(_COARSE, _MIDDLE)
        self.middle_out = Conv(_MIDDLE, _MIDDLE, 3)
        self.middle_to_fine = Conv(_MIDDLE, _FINE)
        self.fine_out = Conv(_FINE, _FINE, 3)
        self.head = nn.Conv2d(_FINE, len(Map), 1)
        nn.init.normal_(self.head.weight, std=0.02)
        nn.init.constant_(self.head.get_parameter("bias")[: Map.DIAMETER], _PRIOR_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        """[B, maps, H / 4, W / 4], with the chances as logits."""
        fine = self.backbone[0](normalised(image))
        middle = self.backbone[1](fine)
        coarse = self.backbone[2](middle)
        middle = self.middle_out(middle + doubled(self.coarse_to_middle(coarse)))
        return self.head(self.fine_out(fine + doubled(self.middle_to_fine(middle))))
