"""`small-target`: the paper's three modules on MobileNetV4, as it names no backbone."""

from typing import ClassVar

import timm
from torch import Tensor, nn

from defect_perception.networks.blocks.dense_head import DenseHead
from defect_perception.networks.network import Network, turn_to_bgr, with_later_stages
from defect_perception.networks.predictions import Predictions
from defect_perception.networks.small_target.cooccurrence import (
    CooccurrenceAttention,
    normalised_cooccurrence,
)
from defect_perception.networks.small_target.eiou_loss import eiou_loss
from defect_perception.networks.small_target.gated_attention import GatedChannelAttention
from defect_perception.networks.small_target.scale_fusion import ScaleFusion

_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
_STRIDES = (8, 16, 32)
_BACKBONE_WIDTHS = (64, 96, 128)
_WIDTH = 80


class SmallTarget(Network):
    label_axes: ClassVar[dict[str, tuple[int, ...]]] = {
        **Network.label_axes,
        "context.classes": (0,),
        "context.cooccurrence": (0, 1),
    }

    def __init__(self, label_count: int, pretrained: bool = False) -> None:
        super().__init__()
        mobilenet = timm.create_model(_BACKBONE, pretrained=pretrained)
        turn_to_bgr(mobilenet.conv_stem)
        stages = mobilenet.blocks
        self.backbone = nn.ModuleList(
            [nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, *stages[:2]), stages[2], stages[3]]
        )
        self.gates = nn.ModuleList(GatedChannelAttention(w, _WIDTH) for w in _BACKBONE_WIDTHS)
        self.context = CooccurrenceAttention(_WIDTH, label_count)
        self.fusion = ScaleFusion(_WIDTH, len(_STRIDES))
        self.head = DenseHead([_WIDTH] * len(_STRIDES), _STRIDES, label_count)

    def finish(self, begun: list[Tensor], *depth: Tensor) -> Predictions:
        maps = with_later_stages(begun, self.backbone)
        *finer, coarsest = (gate(x) for gate, x in zip(self.gates, maps, strict=True))
        return self.head(self.fusion([*finer, self.context(coarsest)]))

    def box_loss(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        return eiou_loss(predicted, wanted)

    def study_labels(self, present: Tensor) -> None:
        self.context.cooccurrence.copy_(normalised_cooccurrence(present))
