"""Training `depth-lite`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from defect_perception.networks.depth_lite import DepthLite, Layers
from defect_perception.training.depth.batches import DepthSampler
from defect_perception.training.depth.loss import box_loss, exact_loss, real_loss
from defect_perception.training.recipe import DepthRecipe
from defect_perception.training.sets import LoadedSet
from defect_perception.training.task import Batch
from defect_perception.training.weights import Weights

_SELF_TAUGHT_FROM = 0.25  # Until this share of the run, the network knows too little to teach.
_BOX_WEIGHT = 0.06


class DepthTask:
    def __init__(
        self, recipe: DepthRecipe, sets: Sequence[LoadedSet], start: Weights | None = None
    ) -> None:
        self.network: nn.Module = DepthLite(recipe.pretrained and not start)
        if start:
            start.copy_backbone_into(self.network)
        self._sampler = DepthSampler(recipe, sets)

    def batch(self, step: int, rank: int = 0) -> Batch:
        return self._sampler.batch(step, rank)

    def loss(self, forward: Callable[..., Layers], batch: Batch, done: float) -> Tensor:
        exact, plain, _, boxes, _ = batch.targets
        own, layers = self._own_answer(plain), forward(*batch.inputs)
        rendered, cover = Layers(*(x[: len(exact)] for x in layers)), layers.cover[len(exact) :]
        loss = exact_loss(rendered, exact) + _BOX_WEIGHT * box_loss(cover, boxes)
        return loss + real_loss(cover, own, batch.targets, trusts_near=done >= _SELF_TAUGHT_FROM)

    @torch.no_grad()
    def _own_answer(self, plain: Tensor) -> Tensor:
        was_training = [(module, module.training) for module in self.network.modules()]
        answer = self.network.eval()(plain.flip(2)).cover.flip(2)
        for module, training in was_training:
            module.training = training
        return answer
