"""Training `depth-lite`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from defect_perception.errors import SettingError
from defect_perception.networks.depth_lite import DepthLite, Layers
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.depth.batches import DepthSampler
from defect_perception.training.depth.loss import (
    box_loss,
    exact_loss,
    self_taught_loss,
    taught_loss,
)
from defect_perception.training.recipe import DepthRecipe
from defect_perception.training.task import Batch
from defect_perception.training.weights import Weights

_SELF_TAUGHT_FROM = 0.25  # Until this share of the run, the network knows too little to teach.
_BOX_WEIGHT = 0.06


class DepthTask:
    def __init__(
        self,
        recipe: DepthRecipe,
        sets: Sequence[LoadedSet],
        start: Weights | None = None,
        teacher: Weights | None = None,
    ) -> None:
        self.network: nn.Module = DepthLite(recipe.pretrained and not start)
        if start and start.is_network_of(recipe):
            self.network = _network_of(start)
        elif start:
            start.copy_backbone_into(self.network)
        self._teacher = _network_of(teacher).eval() if teacher else None
        self._sampler = DepthSampler(recipe, sets)

    def batch(self, step: int, rank: int = 0) -> Batch:
        return self._sampler.batch(step, rank)

    def loss(self, forward: Callable[..., Layers], batch: Batch, done: float) -> Tensor:
        exact, plain, _, boxes, _ = batch.targets
        layers = forward(*batch.inputs)
        rendered, cover = Layers(*(x[: len(exact)] for x in layers)), layers.cover[len(exact) :]
        loss = exact_loss(rendered, exact) + _BOX_WEIGHT * box_loss(cover, boxes)
        if self._teacher:
            with torch.no_grad():
                taught = self._teacher.to(plain.device)(plain).cover
            return loss + taught_loss(cover, taught, batch.targets)
        trusts_near = done >= _SELF_TAUGHT_FROM
        return loss + self_taught_loss(cover, self._own_answer(plain), batch.targets, trusts_near)

    @torch.no_grad()
    def _own_answer(self, plain: Tensor) -> Tensor:
        was_training = [(module, module.training) for module in self.network.modules()]
        answer = self.network.eval()(plain.flip(2)).cover.flip(2)
        for module, training in was_training:
            module.training = training
        return answer


def _network_of(weights: Weights) -> nn.Module:
    if weights.architecture != "depth-lite":
        raise SettingError(f"a {weights.architecture} cannot teach depth")
    network = DepthLite()
    network.load_state_dict(weights.branches[0].tensors)
    return network
