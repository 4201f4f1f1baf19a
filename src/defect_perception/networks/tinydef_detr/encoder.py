"""The hybrid encoder: attention within the coarsest map, then fusion across the scales."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.conv import Conv, doubled
from defect_perception.networks.tinydef_detr.dual_domain import CrossStageAttention
from defect_perception.networks.tinydef_detr.fusion import Fusion
from defect_perception.networks.tinydef_detr.scale import Scale
from defect_perception.networks.tinydef_detr.space_to_depth import SpaceToDepth
from defect_perception.networks.tinydef_detr.transformer import FeedForward, SelfAttention

_LONGEST_WAVE = 10_000.0


class HybridEncoder(nn.Module):
    def __init__(self, scale: Scale, spd: bool, csdmam: bool) -> None:
        super().__init__()
        (quarter, fine, middle, coarse), width = scale.backbone_widths, scale.width
        project = partial(Conv, outputs=width, activation=nn.Identity)
        conv = partial(Conv, width, width, activation=nn.SiLU)
        fusion = partial(Fusion, outputs=width, depth=scale.fusion_depth)
        self.coarse_in, self.middle_in = project(coarse), project(middle)
        self.within = SelfAttention(width, scale.heads)
        self.feed_forward = FeedForward(width, scale.feed_forward, nn.GELU)
        self.coarse_down, self.middle_down = conv(), conv()
        self.to_middle = fusion(2 * width)

        # SPD adds the detail of the map before it to the finest one, which then keeps its width.
        self.detail = SpaceToDepth(quarter, fine) if spd else None
        self.fine_in = nn.BatchNorm2d(fine) if spd else project(fine)
        joined = width + (fine if spd else width)
        self.attend = CrossStageAttention(joined, scale.large_kernel) if csdmam else nn.Identity()
        self.to_fine = fusion(joined)

        self.halve = nn.ModuleList(conv(kernel=3, stride=2) for _ in range(2))
        self.upward = nn.ModuleList(fusion(2 * width) for _ in range(2))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """From the maps at strides 4 to 32, those at 8 to 32."""
        quarter, fine, middle, coarse = maps
        coarse = self.coarse_in(coarse)
        tokens = self.within(coarse.flatten(2).transpose(1, 2), _positions(coarse))
        coarse = self.coarse_down(self.feed_forward(tokens).transpose(1, 2).reshape(coarse.shape))
        middle = self.to_middle(torch.cat([doubled(coarse), self.middle_in(middle)], dim=1))
        middle = self.middle_down(middle)
        fine = self.fine_in(fine) + (self.detail(quarter) if self.detail else 0)
        fused = [self.to_fine(self.attend(torch.cat([doubled(middle), fine], dim=1)))]
        for halve, fuse, own in zip(self.halve, self.upward, (middle, coarse), strict=True):
            fused.append(fuse(torch.cat([halve(fused[-1]), own], dim=1)))
        return fused


def _positions(feature_map: Tensor) -> Tensor:
    """[cells, channels]: sines and cosines of each cell's row and column."""
    _, channels, height, width = feature_map.shape
    rates = _LONGEST_WAVE ** (-4 * np.arange(channels // 4) / channels)
    places = np.indices((height, width)).reshape(2, -1).T
    phases = (places[..., None] * rates).reshape(len(places), -1)
    return feature_map.new_tensor(np.hstack([np.sin(phases), np.cos(phases)]))
