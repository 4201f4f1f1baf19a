"""Muon, which makes each update of a weight matrix orthogonal. A network that starts from random
weights learns more in a step with it. Torch's own takes no convolutions, and works in BF16.
"""

import math
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _ITERATIONS = 0.95, 5
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2  # Updates are scaled to be as large as AdamW's, so that one learning rate serves.
_LEAST_SIDE = 32


class Muon(torch.optim.AdamW):
    """AdamW still serves the biases, the norms and the narrow first and last layers."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None or weight.ndim < 2 or len(weight) < _LEAST_SIDE:
                    continue
                state = self.state[weight]
                momentum = state.setdefault("momentum", torch.zeros_like(weight))
                state.setdefault("step", torch.zeros(()))  # AdamW expects it in a loaded state.
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                update = _orthogonal(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                rate = group["lr"] * _ADAM_RMS * math.sqrt(max(update.shape))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=rate)
                weight.grad = None
        return super().step(closure)


def _orthogonal(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        square = x @ x.T
        x = a * x + (b * square + c * square @ square) @ x
    return x
