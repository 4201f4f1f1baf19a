"""Runs a torch network where the runtime expects a back end, so that both are scored alike."""

import numpy as np
import torch
from torch import nn

from defect_perception.inference.backend import Arrays
from defect_perception.training.export.graph import Signature


class TorchBackend:
    description = "torch"

    def __init__(self, deployed: nn.Module, signature: Signature, device: str = "cpu") -> None:
        self._network = deployed.eval().to(device)
        self._device, self._outputs = device, signature.outputs
        self.inputs: Arrays = {n: np.zeros_like(x.numpy()) for n, x in signature.inputs.items()}

    @torch.no_grad()
    def run(self, unchanged: tuple[str, ...] = ()) -> Arrays:
        inputs = (torch.from_numpy(array).to(self._device) for array in self.inputs.values())
        outputs = self._network(*inputs)
        return {name: x.cpu().numpy() for name, x in zip(self._outputs, outputs, strict=True)}

    def close(self) -> None:
        del self._network
