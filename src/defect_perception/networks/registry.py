"""Every architecture, by the name that recipes and cards use."""

import inspect
from collections.abc import Callable

from defect_perception.errors import SettingError
from defect_perception.networks.depth_fusion.detector import DepthYolo
from defect_perception.networks.distilled_yolo.student import MobileYolo
from defect_perception.networks.distilled_yolo.teacher import DenseYolo
from defect_perception.networks.network import Network
from defect_perception.networks.small_target.detector import SmallTarget
from defect_perception.networks.tinydef_detr.detector import TinyDefDetr

ARCHITECTURES: dict[str, Callable[..., Network]] = {
    "mobile-yolo": MobileYolo,
    "dense-yolo": DenseYolo,
    "depth-yolo": DepthYolo,
    "small-target": SmallTarget,
    "tinydef-detr": TinyDefDetr,
}


def build_network(
    architecture: str, label_count: int, pretrained: bool = False, **options: bool | str
) -> Network:
    if architecture not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise SettingError(f"unknown architecture '{architecture}'; choose from {known}")
    build = ARCHITECTURES[architecture]
    offered = list(inspect.signature(build).parameters)[2:]
    if unknown := set(options) - set(offered):
        raise SettingError(
            f"{architecture} has no option {', '.join(sorted(unknown))}; "
            f"it has {', '.join(offered) or 'none'}"
        )
    return build(label_count, pretrained, **options)
