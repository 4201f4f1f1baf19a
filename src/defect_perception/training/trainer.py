"""Trains for a set time, and carries on where an earlier call stopped."""

import copy
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from defect_perception.errors import ModelError, SettingError
from defect_perception.networks.registry import build_network
from defect_perception.training.batches import BatchSampler, Targets
from defect_perception.training.checkpoint import CHECKPOINT_FILE, Checkpoint, RunState
from defect_perception.training.loss import detection_loss
from defect_perception.training.recipe import Recipe

_WARM_UP = 0.02  # This and the next are shares of the time budget.
_FREEZE_NORMS_FROM = 0.85
_FINAL_RATE = 0.02
_AVERAGE_OVER = 0.06  # The share of the steps so far that the averaged weights remember.
_MAX_GRADIENT_NORM = 10.0
_SAVE_EVERY_S = 60.0


class Progress(NamedTuple):
    step: int
    seconds: float
    loss: float


class Trainer:
    def __init__(self, recipe: Recipe, data: Path, run: Path, start: Path | None = None) -> None:
        """A new run begins from the weights of the run `start`, or else from the backbone's."""
        earlier = Checkpoint.load(run) if (run / CHECKPOINT_FILE).exists() else None
        if earlier and earlier.state.recipe != recipe:
            raise SettingError(f"{run} holds a run of another recipe; choose another folder")
        self.state = earlier.state if earlier else RunState(recipe=recipe, data=data)
        self.state.data = data.resolve()
        self._sampler = BatchSampler(recipe, data)
        self._run = run
        run.mkdir(parents=True, exist_ok=True)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

        torch.manual_seed(recipe.seed)
        pretrained = recipe.pretrained and not (earlier or start)
        self._network = build_network(recipe.architecture, len(recipe.labels), pretrained)
        if start and not earlier:
            self._begin_from(Checkpoint.load(start))
        self._network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._average = copy.deepcopy(self._network)
        self._optimizer = _optimizer(self._network, recipe)
        if earlier:
            self._restore(earlier)

    def train(self, budget_s: float) -> Iterator[Progress]:
        """Steps until the run, with its earlier calls, has used `budget_s`."""
        state = self.state
        started = time.monotonic() - state.seconds
        saved_at = state.seconds
        while state.seconds < budget_s:
            loss = self.step(state.seconds / budget_s)
            state.seconds = time.monotonic() - started
            if state.seconds - saved_at > _SAVE_EVERY_S:
                self.save()
                saved_at = state.seconds
            yield Progress(state.step, state.seconds, loss)
        self.save()

    def save(self) -> None:
        groups = {"network": self._network.state_dict(), "average": self._average.state_dict()}
        for index, moments in self._optimizer.state_dict()["state"].items():
            groups[f"optimizer/{index}"] = moments
        Checkpoint(self.state, groups).save(self._run)

    def _begin_from(self, other: Checkpoint) -> None:
        theirs, ours = other.state.recipe, self.state.recipe
        if (theirs.architecture, theirs.labels) != (ours.architecture, ours.labels):
            raise SettingError("the run to start from has another architecture or other labels")
        self._network.load_state_dict(other.groups["average"])
        self.state.earlier_stages = other.state.history

    def _restore(self, checkpoint: Checkpoint) -> None:
        self._network.load_state_dict(checkpoint.groups["network"])
        self._average.load_state_dict(checkpoint.groups["average"])
        moments = {
            int(group.removeprefix("optimizer/")): tensors
            for group, tensors in checkpoint.groups.items()
            if group.startswith("optimizer/")
        }
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})

    def step(self, done: float) -> float:
        """One update, at this share of the schedule. Returns the loss."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * _relative_rate(done)
        # Crops and whole frames have different statistics. The last steps use the stored ones,
        # as the exported graph will.
        self._network.train(done < _FREEZE_NORMS_FROM)

        images, targets = self._sampler.batch(self.state.step)
        predictions = self._network(images.to(self._device))
        loss = detection_loss(predictions, Targets(*(x.to(self._device) for x in targets)))
        if not loss.isfinite():
            raise ModelError(f"training diverged at step {self.state.step}; lower learning_rate")
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        self._optimizer.step()

        weight = 1 / (1 + _AVERAGE_OVER * self.state.step)
        latest = self._network.state_dict()
        for name, average in self._average.state_dict().items():
            if average.is_floating_point():
                average.lerp_(latest[name], weight)
        self.state.step += 1
        return loss.item()


def _relative_rate(done: float) -> float:
    cosine = _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * done)) / 2
    return min(1.0, 0.01 + done / _WARM_UP) * cosine


def _optimizer(network: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        in_backbone = name.startswith("backbone.")
        rate = recipe.backbone_learning_rate if in_backbone else recipe.learning_rate
        decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "peak_lr": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ]
    )
