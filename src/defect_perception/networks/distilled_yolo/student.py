"""`mobile-yolo`: the paper's student, a YOLO on MobileNetV3-Small (its Table 1)."""

from torch import Tensor

from defect_perception.networks.blocks.dense_head import DenseHead
from defect_perception.networks.blocks.mobilenet import SMALL_WIDTHS, mobilenet_v3_small
from defect_perception.networks.blocks.path_aggregation import PathAggregation
from defect_perception.networks.network import Network, with_later_stages
from defect_perception.networks.predictions import Predictions

_STRIDES = (8, 16, 32)
_NECK_WIDTHS = (48, 96, 128)


class MobileYolo(Network):
    def __init__(self, label_count: int, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = mobilenet_v3_small(pretrained)
        self.neck = PathAggregation(SMALL_WIDTHS, _NECK_WIDTHS)
        self.head = DenseHead(_NECK_WIDTHS, _STRIDES, label_count)

    def finish(self, begun: list[Tensor], *depth: Tensor) -> Predictions:
        return self.head(self.neck(with_later_stages(begun, self.backbone)))
