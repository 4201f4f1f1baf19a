"""`depth-yolo`, with each of the paper's three additions behind a switch."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from defect_perception.errors import SettingError
from defect_perception.networks.blocks.mobilenet import SMALL_WIDTHS, mobilenet_v3_small
from defect_perception.networks.depth_fusion.apff import GlobalFusion, PixelFusion, RegionalFusion
from defect_perception.networks.depth_fusion.coordinate_attention import CoordinateAttention
from defect_perception.networks.depth_fusion.csp import Conv, csp_stages
from defect_perception.networks.depth_fusion.head import DistributionHead
from defect_perception.networks.depth_fusion.neck import CspNeck
from defect_perception.networks.network import Network, maps_of_first_stage, with_later_stages
from defect_perception.networks.predictions import Predictions

_STRIDES = (8, 16, 32)


class _Scale(NamedTuple):
    widths: tuple[int, ...]  # Of a branch, from stride 2 to 32.
    links: tuple[int, ...]
    neck_widths: tuple[int, ...]


_SCALES = {
    "s": _Scale((32, 64, 128, 256, 512), (1, 2, 2, 1), (128, 256, 512)),  # The paper's.
    # YOLOv8's backbone has no free pretrained weights, and a few hundred photos cannot train one.
    # So the shipped scale takes MobileNetV3 for its colour branch.
    "mobile": _Scale((8, 16, *SMALL_WIDTHS), (0, 1, 1, 1), (48, 64, 128)),
}


class DepthYolo(Network):
    label_axes: ClassVar[dict[str, tuple[int, ...]]] = {"head.labels.?.2.*": (0,)}

    def __init__(
        self,
        label_count: int,
        pretrained: bool = False,
        scale: str = "mobile",
        depth: bool = True,
        apff: bool = True,
        coordinate_attention: bool = True,
    ) -> None:
        super().__init__()
        if scale not in _SCALES:
            raise SettingError(f"depth-yolo's scale is one of {', '.join(_SCALES)}, not {scale}")
        widths, links, neck_widths = _SCALES[scale]
        if scale == "mobile":
            self.backbone = mobilenet_v3_small(pretrained)
        else:
            quarter, eighth, *later = csp_stages(widths, links)
            self.backbone = nn.ModuleList([nn.Sequential(quarter, eighth), *later])
        self.takes_depth = depth
        if depth:
            self.like_colour = Conv(1, 3)  # The paper's layer 1.
            self.depth_branch = csp_stages(widths, links)
            stages = (GlobalFusion, RegionalFusion, PixelFusion, PixelFusion) if apff else ()
            self.apff = nn.ModuleList(fuse(w) for fuse, w in zip(stages, widths[1:], strict=False))
            self.merge = nn.ModuleList(Conv(2 * width, width) for width in widths[2:])
        self.attention = nn.ModuleList(
            CoordinateAttention(w) if coordinate_attention else nn.Identity() for w in widths[2:]
        )
        self.neck = CspNeck(widths[2:], neck_widths)
        self.head = DistributionHead(neck_widths, _STRIDES, label_count)

    def begin(self, image: Tensor) -> list[Tensor]:
        return maps_of_first_stage(image, self.backbone[0])

    def finish(self, begun: list[Tensor], *depth: Tensor) -> Predictions:
        colour = with_later_stages(begun, self.backbone)
        maps = self._fused(colour, *depth) if self.takes_depth else colour[1:]
        return self.head(self.neck([a(x) for a, x in zip(self.attention, maps, strict=True)]))

    def _fused(self, colour: list[Tensor], depth: Tensor) -> list[Tensor]:
        """`depth` is [B, H, W], from 0 for the furthest to 1 for the nearest."""
        x, fused = self.like_colour(depth[:, None]), []
        for level, stage in enumerate(self.depth_branch):
            x = self.apff[level](colour[level], stage(x)) if self.apff else stage(x)
            if level:
                fused.append(self.merge[level - 1](torch.cat([colour[level], x], dim=1)))
        return fused
