"""Training `disc-reader`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from defect_perception.errors import SettingError
from defect_perception.inference.reader.maps import Map
from defect_perception.networks.disc_reader import DiscReader
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.recipe import ReaderRecipe
from defect_perception.training.strings.batches import StripSampler
from defect_perception.training.task import Batch
from defect_perception.training.weights import Weights

_WEIGHTS = {
    Map.LINE: 0.6,
    Map.DISC: 1.5,
    Map.MISSING: 4.0,
    Map.CHIPPED: 2.0,
    Map.FLASHED: 2.0,
    Map.HIDDEN: 1.0,
    Map.ROD: 0.2,
    Map.DIAMETER: 1.0,
    Map.PITCH: 1.0,
}


class ReaderTask:
    def __init__(
        self, recipe: ReaderRecipe, sets: Sequence[LoadedSet], start: Weights | None = None
    ) -> None:
        self.network: nn.Module = DiscReader()
        if start and not start.is_network_of(recipe):
            raise SettingError(f"a reader cannot start from a {start.architecture}")
        if start:
            self.network.load_state_dict(start.branches[0].tensors)
        self._sampler = StripSampler(recipe, sets)

    def batch(self, step: int, rank: int = 0) -> Batch:
        return self._sampler.batch(step, rank)

    def loss(self, forward: Callable[..., Tensor], batch: Batch, done: float) -> Tensor:
        (wanted, weights), maps = batch.targets, forward(*batch.inputs).float()
        first = Map.DIAMETER
        chances = functional.binary_cross_entropy_with_logits(
            maps[:, :first], wanted[:, :first], reduction="none"
        )
        sizes = functional.smooth_l1_loss(
            maps[:, first:], wanted[:, first:], reduction="none", beta=0.05
        )
        of_each_map = (torch.cat([chances, sizes], dim=1) * weights).mean(dim=(0, 3)).sum(dim=1)
        return of_each_map @ maps.new_tensor([_WEIGHTS[each] for each in Map])
