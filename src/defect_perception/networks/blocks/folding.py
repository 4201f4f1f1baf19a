"""Blocks that train as several branches and run as one convolution."""

import copy
from typing import TypeVar

from torch import nn

ModuleT = TypeVar("ModuleT", bound=nn.Module)


class Foldable(nn.Module):
    def folded(self) -> nn.Module:
        """A plainer module with the same output."""
        raise NotImplementedError


def folded(network: ModuleT) -> ModuleT:
    """A copy for inference, with every such block folded."""
    network = copy.deepcopy(network).eval()
    for name, module in list(network.named_modules()):
        if isinstance(module, Foldable):
            network.set_submodule(name, module.folded())
    return network
