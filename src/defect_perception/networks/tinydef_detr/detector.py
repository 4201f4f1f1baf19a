"""`tinydef-detr`, with each of the paper's four parts behind a switch."""

from typing import ClassVar

import timm
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from defect_perception.errors import SettingError
from defect_perception.networks.blocks.mobilenet import mobilenet_v3_small
from defect_perception.networks.network import (
    Network,
    maps_of_first_stage,
    turn_to_bgr,
    with_later_stages,
)
from defect_perception.networks.predictions import Predictions, Targets
from defect_perception.networks.tinydef_detr.decoder import Decoder
from defect_perception.networks.tinydef_detr.edge_conv import enhance_edges
from defect_perception.networks.tinydef_detr.encoder import HybridEncoder
from defect_perception.networks.tinydef_detr.scale import SCALES
from defect_perception.networks.tinydef_detr.wise_siou import FocalerWiseSiou


class TinyDefDetr(Network):
    label_axes: ClassVar[dict[str, tuple[int, ...]]] = {
        "decoder.*.labels.*": (0,),
        "decoder.of_label.weight": (0,),
    }

    def __init__(
        self,
        label_count: int,
        pretrained: bool = False,
        scale: str = "mobile",
        eeconv: bool = True,
        spd: bool = True,
        csdmam: bool = True,
        wise_siou: bool = True,
    ) -> None:
        super().__init__()
        if scale not in SCALES:
            raise SettingError(f"tinydef-detr's scale is one of {', '.join(SCALES)}, not {scale}")
        self.backbone = (mobilenet_v3_small if scale == "mobile" else _resnet_18)(pretrained)
        if eeconv:
            enhance_edges(self.backbone)
        self.encoder = HybridEncoder(SCALES[scale], spd, csdmam)
        self.decoder = Decoder(SCALES[scale], label_count)
        self.misfit = FocalerWiseSiou() if wise_siou else generalized_box_iou_loss

    def forward(self, image: Tensor, *depth: Tensor, truth: Targets | None = None) -> Predictions:
        return self.finish(self.begin(image), truth=truth)

    def begin(self, image: Tensor) -> list[Tensor]:
        return maps_of_first_stage(image, self.backbone[0])

    def finish(
        self, begun: list[Tensor], *depth: Tensor, truth: Targets | None = None
    ) -> Predictions:
        return self.decoder(self.encoder(with_later_stages(begun, self.backbone)), truth)

    def box_loss(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        return self.misfit(predicted, wanted)


def _resnet_18(pretrained: bool) -> nn.ModuleList:
    """The variant with a deep stem, as in RT-DETR."""
    resnet = timm.create_model("resnet18d.ra2_in1k", pretrained=pretrained)
    turn_to_bgr(resnet.conv1[0])
    *first, third, fourth = list(resnet.children())[:8]
    return nn.ModuleList([nn.Sequential(*first), third, fourth])
