"""Reads a query's labels, and corrects its box."""

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.dense_head import PRIOR_LOGIT

_MAX_LOG_GROWTH = 4.0


class AnswerHead(nn.Module):
    def __init__(self, width: int, label_count: int) -> None:
        super().__init__()
        self.labels = nn.Linear(width, label_count)
        last = nn.Linear(width, 4)
        self.correction = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last
        )
        self.decode = _Corrected()  # The name keeps it in FP32.
        nn.init.normal_(self.labels.weight, std=0.01)
        nn.init.constant_(self.labels.bias, PRIOR_LOGIT)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def forward(self, queries: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode(boxes, self.correction(queries)), self.labels(queries).float()


class _Corrected(nn.Module):
    """Relative to the box's own size, so that a crop teaches what a whole frame needs."""

    def forward(self, boxes: Tensor, correction: Tensor) -> Tensor:
        (start, end), (shift, growth) = boxes.chunk(2, dim=2), correction.float().chunk(2, dim=2)
        half = (end - start) / 2
        centre = start + half * (1 + shift)
        half = half * growth.clamp(-_MAX_LOG_GROWTH, _MAX_LOG_GROWTH).exp()
        return torch.cat([centre - half, centre + half], dim=2)
