"""Gated channel attention: the paper's equation for X_out."""

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.conv import SeparableConv

_REDUCTION = 4
_DROPOUT = 0.05


class GatedChannelAttention(nn.Module):
    """A hard-sigmoid gate, from average and max pooling, scales each channel of a separable
    convolution. Max pooling keeps the response of a target that the average would drown.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.pool_weights = nn.Parameter(torch.tensor([1.0, 0.25]))  # Alpha and beta
        self.gate = nn.Sequential(
            nn.Conv2d(inputs, inputs // _REDUCTION, 1),
            nn.ReLU(),
            nn.Conv2d(inputs // _REDUCTION, inputs, 1),
            nn.Hardsigmoid(),
        )
        self.dropout = nn.Dropout2d(_DROPOUT)
        self.convolve = SeparableConv(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        alpha, beta = self.pool_weights
        pooled = alpha * x.mean((2, 3), keepdim=True) + beta * x.amax((2, 3), keepdim=True)
        return self.convolve(x * self.dropout(self.gate(pooled)))
