"""The adaptive attention module: what is seen with what, as a hint to the whole picture."""

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.conv import Conv

_EMBEDDING = 32


def normalised_cooccurrence(present: Tensor) -> Tensor:
    """R_mn / sqrt(D_mm D_nn), from [photos, labels]. R counts the photos that show both labels."""
    counts = present.float().T @ present.float()
    sums = counts.sum(dim=1).clamp(min=1)
    return counts / (sums[:, None] * sums).sqrt()


class CooccurrenceAttention(nn.Module):
    cooccurrence: Tensor

    def __init__(self, width: int, label_count: int) -> None:
        super().__init__()
        self.register_buffer("cooccurrence", torch.eye(label_count))
        self.classes = nn.Parameter(torch.randn(label_count, _EMBEDDING) / _EMBEDDING**0.5)  # M
        self.query = nn.Linear(width, _EMBEDDING, bias=False)  # E_s
        self.relate = nn.Linear(_EMBEDDING, _EMBEDDING, bias=False)  # E_G
        self.project = nn.Linear(_EMBEDDING, _EMBEDDING, bias=False)  # P
        self.merge = Conv(width + _EMBEDDING, width)

    def forward(self, x: Tensor) -> Tensor:
        attention = (self.query(x.mean((2, 3))) @ self.classes.T).softmax(dim=1)
        hint = self.project(attention @ self.relate(self.cooccurrence @ self.classes))
        return self.merge(torch.cat([x, hint[..., None, None].expand(-1, -1, *x.shape[2:])], dim=1))
