"""`mobile-yolo`: the paper's student, a YOLO on MobileNetV3-Small (its Table 1)."""

from typing import cast

import timm
from timm.models.mobilenetv3 import MobileNetV3
from torch import Tensor, nn

from defect_perception.networks.blocks.dense_head import DenseHead, Predictions
from defect_perception.networks.blocks.path_aggregation import PathAggregation

_BACKBONE = "mobilenetv3_small_100.lamb_in1k"
_STRIDES = (8, 16, 32)
_BACKBONE_WIDTHS = (24, 48, 96)
_NECK_WIDTHS = (48, 96, 128)
_PIXEL_MEAN, _PIXEL_DEVIATION = 114.0, 58.0  # ImageNet's, averaged over the channels


class MobileYolo(nn.Module):
    def __init__(self, label_count: int, pretrained: bool = False) -> None:
        super().__init__()
        mobilenet = cast(MobileNetV3, timm.create_model(_BACKBONE, pretrained=pretrained))
        # ImageNet's weights expect RGB. Turning them round once saves converting every frame.
        mobilenet.conv_stem.weight.data = mobilenet.conv_stem.weight.data.flip(1)
        stages = mobilenet.blocks
        self.backbone = nn.ModuleList(
            [nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, *stages[:2]), stages[2:4], stages[4]]
        )
        self.neck = PathAggregation(_BACKBONE_WIDTHS, _NECK_WIDTHS)
        self.head = DenseHead(_NECK_WIDTHS, _STRIDES, label_count)

    def forward(self, image: Tensor) -> Predictions:
        """`image` is uint8 BGR, [B, H, W, 3], with H and W multiples of 32."""
        x = (image.float().permute(0, 3, 1, 2) - _PIXEL_MEAN) * (1 / _PIXEL_DEVIATION)
        maps = []
        for stage in self.backbone:
            x = stage(x)
            maps.append(x)
        predictions: Predictions = self.head(self.neck(maps))
        return predictions
