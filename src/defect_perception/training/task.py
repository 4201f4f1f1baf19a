"""What the trainer needs to know of the thing that it trains."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn


class Batch(NamedTuple):
    inputs: Sequence[Tensor]
    targets: Any  # A named tuple of tensors.


class Task(Protocol):
    network: nn.Module

    def batch(self, step: int, rank: int) -> Batch:
        """The same step always gives the same batch, so a resumed run repeats nothing."""

    def loss(self, forward: Callable[..., Any], batch: Batch, done: float) -> Tensor:
        """`forward` runs the network. `done` is the share of the schedule that has passed."""
