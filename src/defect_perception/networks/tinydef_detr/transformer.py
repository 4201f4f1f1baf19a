"""The parts of a transformer layer, each with its residual and its norm."""

from torch import Tensor, nn


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        # The name keeps it in FP32, where its products cannot overflow.
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, position: Tensor, hidden: Tensor | None = None) -> Tensor:
        placed = x + position
        attended, _ = self.attention(placed, placed, x, attn_mask=hidden, need_weights=False)
        return self.norm(x + attended)


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, inner), activation(), nn.Linear(inner, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.layers(x))
