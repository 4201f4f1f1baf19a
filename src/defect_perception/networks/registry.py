"""Every architecture, by the name that recipes and cards use."""

from collections.abc import Callable

from torch import nn

from defect_perception.errors import SettingError
from defect_perception.networks.distilled_yolo.student import MobileYolo

ARCHITECTURES: dict[str, Callable[[int, bool], nn.Module]] = {"mobile-yolo": MobileYolo}


def build_network(architecture: str, label_count: int, pretrained: bool = False) -> nn.Module:
    if architecture not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise SettingError(f"unknown architecture '{architecture}'; choose from {known}")
    return ARCHITECTURES[architecture](label_count, pretrained)
