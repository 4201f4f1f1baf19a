"""`mobile-yolo`: the paper's student, a YOLO on MobileNetV3-Small (its Table 1)."""

from torch import Tensor, nn

from defect_perception.networks.blocks.conv import Conv
from defect_perception.networks.blocks.dense_head import DenseHead
from defect_perception.networks.blocks.mobilenet import SMALL_WIDTHS, mobilenet_v3_small
from defect_perception.networks.blocks.path_aggregation import PathAggregation
from defect_perception.networks.network import Network, maps_of_first_stage, with_later_stages
from defect_perception.networks.predictions import Predictions

_STRIDES = (8, 16, 32)
_NECK_WIDTHS = (48, 96, 128)
_QUARTER_WIDTH, _DETAIL_WIDTH = 16, 32


class MobileYolo(Network):
    """`detail` gives the neck the map at stride 4, which the paper's does not see."""

    additions = ("detail",)

    def __init__(self, label_count: int, pretrained: bool = False, detail: bool = False) -> None:
        super().__init__()
        self.backbone = mobilenet_v3_small(pretrained)
        self.detail = _detail_path() if detail else None
        self.neck = PathAggregation(SMALL_WIDTHS, _NECK_WIDTHS)
        self.head = DenseHead(_NECK_WIDTHS, _STRIDES, label_count)

    def begin(self, image: Tensor) -> list[Tensor]:
        return maps_of_first_stage(image, self.backbone[0])

    def finish(self, begun: list[Tensor], *depth: Tensor) -> Predictions:
        quarter, *maps = with_later_stages(begun, self.backbone)
        return self.head(self.neck(maps, self.detail(quarter) if self.detail else None))


def _detail_path() -> nn.Sequential:
    last = Conv(_DETAIL_WIDTH, _NECK_WIDTHS[0], activation=nn.Identity)
    nn.init.constant_(last.get_parameter("1.weight"), 0.1)  # It joins a trained network gently.
    return nn.Sequential(Conv(_QUARTER_WIDTH, _DETAIL_WIDTH, 3, stride=2), last)
