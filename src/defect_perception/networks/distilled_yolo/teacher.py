"""`dense-yolo`: the paper's teacher, a YOLO on DenseNet with SPSA where the maps are fused."""

import timm
from torch import Tensor, nn

from defect_perception.networks.blocks.dense_head import DenseHead
from defect_perception.networks.blocks.path_aggregation import PathAggregation
from defect_perception.networks.distilled_yolo.spsa import SpatialPixelAttention
from defect_perception.networks.network import Network, turn_to_bgr, with_later_stages
from defect_perception.networks.predictions import Predictions

_STRIDES = (8, 16, 32)
_BACKBONE_WIDTHS = (256, 512, 1024)
_NECK_WIDTHS = (96, 128, 192)


class DenseYolo(Network):
    def __init__(self, label_count: int, pretrained: bool = False, spsa: bool = True) -> None:
        super().__init__()
        # DenseNet-121 has the paper's growth rate of 32.
        parts = timm.create_model("densenet121.ra_in1k", pretrained=pretrained).features
        turn_to_bgr(parts.conv0)
        second, third = parts.transition2, parts.transition3
        # Each stage ends within a transition: after it has halved the channels, before it pools.
        self.backbone = nn.ModuleList(
            [
                nn.Sequential(*list(parts)[:6], second.norm, second.conv),
                nn.Sequential(second.pool, parts.denseblock3, third.norm, third.conv),
                nn.Sequential(third.pool, parts.denseblock4, parts.norm5),
            ]
        )
        self.neck = PathAggregation(_BACKBONE_WIDTHS, _NECK_WIDTHS)
        self.attention = nn.ModuleList(map(SpatialPixelAttention, _NECK_WIDTHS if spsa else ()))
        self.head = DenseHead(_NECK_WIDTHS, _STRIDES, label_count)

    def finish(self, begun: list[Tensor], *depth: Tensor) -> Predictions:
        maps = self.neck(with_later_stages(begun, self.backbone))
        for level, attend in enumerate(self.attention):
            maps[level] = maps[level] + attend(maps[level])
        return self.head(maps)
