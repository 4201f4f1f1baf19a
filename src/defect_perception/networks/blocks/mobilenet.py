"""MobileNetV3-Small as the three stages of a backbone, which end at strides 8, 16 and 32."""

import timm
from torch import nn

from defect_perception.networks.network import turn_to_bgr

SMALL_WIDTHS = (24, 48, 96)


def mobilenet_v3_small(pretrained: bool) -> nn.ModuleList:
    mobilenet = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=pretrained)
    turn_to_bgr(mobilenet.conv_stem)
    stages = mobilenet.blocks
    first = nn.Sequential(mobilenet.conv_stem, mobilenet.bn1, *stages[:2])
    return nn.ModuleList([first, stages[2:4], stages[4]])
