"""`depth-lite`: relative depth from one picture, small enough to run beside a detector."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from defect_perception.networks.blocks.conv import Conv, SeparableConv, doubled
from defect_perception.networks.blocks.mobilenet import mobilenet_v3_small
from defect_perception.networks.network import normalised, with_later_stages

# From stride 32 to stride 2.
_BACKBONE_WIDTHS = (96, 48, 24, 16, 16)
_WIDTHS = (96, 64, 40, 24, 8)


class Layers(NamedTuple):
    """Each is [B, H, W]. Depths go as 1 / z: about 1 for the nearest hardware, 0 at the horizon."""

    ground: Tensor
    hardware: Tensor
    cover: Tensor  # The logit that a pixel shows the hardware.

    def depth(self) -> Tensor:
        return self.ground + self.cover.sigmoid() * (self.hardware - self.ground)


class DepthLite(nn.Module):
    """A scene is two smooth layers, and a mask at full size that chooses between them. One map
    would blur a conductor, which is a pixel wide, into the ground far behind it.
    """

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = mobilenet_v3_small(pretrained)
        self.lateral = nn.ModuleList(map(Conv, _BACKBONE_WIDTHS, _WIDTHS))
        self.scene = nn.Conv2d(_WIDTHS[0], _WIDTHS[0], 1)
        self.narrow = nn.ModuleList(map(Conv, _WIDTHS, _WIDTHS[1:]))
        self.refine = nn.ModuleList(
            [
                *(SeparableConv(width, width, 5) for width in _WIDTHS[:2]),
                *(Conv(width, width, 3) for width in _WIDTHS[2:]),
            ]
        )
        self.layers = nn.Conv2d(_WIDTHS[2], 2, 1)
        self.cover = nn.Sequential(nn.Conv2d(_WIDTHS[-1], 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, image: Tensor) -> Layers:
        stem, norm, to_quarter, to_eighth = self.backbone[0].children()
        half = norm(stem(normalised(image)))
        quarter = to_quarter(half)
        maps = with_later_stages([half, quarter, to_eighth(quarter)], self.backbone)
        x, *finer = (conv(y) for conv, y in zip(self.lateral, maps[::-1], strict=True))
        decoded = [self.refine[0](x + self.scene(x.mean((2, 3), keepdim=True)))]
        for skip, narrow, refine in zip(finer, self.narrow, self.refine[1:], strict=True):
            decoded.append(refine(skip + doubled(narrow(decoded[-1]), mode="bilinear")))
        smooth = self.layers(decoded[2]).sigmoid()
        ground, hardware = functional.interpolate(smooth, scale_factor=8.0, mode="bilinear").unbind(
            1
        )
        cover = self.cover(decoded[-1])[:, 0]
        return Layers(0.5 * ground.float(), 0.4 + hardware.float(), cover.float())
