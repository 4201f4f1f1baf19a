"""Trains any network for a set time, and carries on where an earlier call stopped."""

import copy
import math
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

from defect_perception.errors import ModelError
from defect_perception.training.checkpoint import Checkpoint, RunState
from defect_perception.training.distributed import DistributedContext
from defect_perception.training.muon import Muon
from defect_perception.training.recipe import Schedule
from defect_perception.training.task import Batch, Task

_WARM_UP = 0.02  # This and the next are shares of the time budget.
_FREEZE_NORMS_FROM = 0.85
_AVERAGE_OVER = 0.06  # The share of the steps so far that the averaged weights remember.
_MAX_GRADIENT_NORM = 10.0
_SAVE_EVERY_S = 60.0
_MOST_LOADERS = 4  # Each has its own pool of decoded photos.
_MOST_OVERFLOWS = 20  # In a row. In half precision a few are harmless: the scaler skips them.
_MOST_STEPS = 10**9


class Trainer:
    def __init__(
        self,
        task: Task,
        begun: Checkpoint,
        distributed: DistributedContext,
        half: bool | None = None,
    ) -> None:
        """`begun` has no network yet if the run is new. A GPU trains in `half` precision."""
        self.state: RunState = begun.state
        self.stop_requested = False  # A signal handler may set it.
        self.task, self._distributed = task, distributed
        self._kept = {name: group for name, group in begun.groups.items() if "kept/" in name}
        self._network = task.network.to(distributed.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._frozen = self._network.backbone[: self.state.recipe.frozen_stages]
        self._frozen.requires_grad_(False)
        self._optimizer = _optimizer(self._network, self.state.recipe)
        self._forward = distributed.in_step(self._network)
        self._average = copy.deepcopy(self._network)
        if "network" in begun.groups:
            self._restore(begun)
        half = distributed.device.type == "cuda" if half is None else half
        self._autocast = partial(
            torch.autocast, distributed.device.type, torch.float16, enabled=half
        )
        self._overflows = 0
        self._scaler = torch.amp.GradScaler(distributed.device.type, enabled=half)

    def train(self, budget_s: float, run: Path) -> Iterator[float]:
        """Steps, and yields the loss, until the run with its earlier calls has used `budget_s`."""
        state, batches = self.state, self._batches()
        started = time.monotonic() - state.seconds
        saved_at, stop = state.seconds, 0.0
        while state.seconds < budget_s and not stop:
            asked = time.monotonic()
            batch = next(batches)
            state.loading_seconds += time.monotonic() - asked
            loss = self.step(batch, state.seconds / budget_s)
            state.seconds, stop = self._distributed.highest(
                time.monotonic() - started, self.stop_requested
            )
            if state.seconds - saved_at > _SAVE_EVERY_S:
                self._save(run)
                saved_at = state.seconds
            yield loss
        self.stop_requested = bool(stop)
        self._save(run)

    def step(self, batch: Batch, done: float) -> float:
        """One update, at this share of the schedule. Returns the loss."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * _relative_rate(self.state, done)
        # Crops and whole frames have different statistics. The last steps use the stored ones,
        # as the exported graph will.
        self._network.train(done < _FREEZE_NORMS_FROM)
        self._frozen.eval()

        batch = tree_map_only(
            Tensor, lambda x: x.to(self._distributed.device, non_blocking=True), batch
        )
        loss = self.task.loss(self._autocast()(self._forward), batch, done)
        self._overflows = 0 if loss.isfinite() else self._overflows + 1
        if self._overflows > _MOST_OVERFLOWS * self._scaler.is_enabled():
            raise ModelError(f"training diverged at step {self.state.step}; lower learning_rate")
        self._optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()

        weight = 1 / (1 + _AVERAGE_OVER * self.state.step)
        torch._foreach_lerp_(_numbers(self._average), _numbers(self._network), weight)
        self.state.note_step(loss.nan_to_num(0, 0, 0).item())
        return loss.item()

    def checkpoint(self) -> Checkpoint:
        groups = {"network": self._network.state_dict(), "average": self._average.state_dict()}
        for index, moments in self._optimizer.state_dict()["state"].items():
            groups[f"optimizer/{index}"] = moments
        on_cpu = tree_map_only(Tensor, Tensor.cpu, groups)
        return Checkpoint(self.state, on_cpu | self._kept)

    def _save(self, run: Path) -> None:
        if self._distributed.is_leader:
            self.checkpoint().save(run)

    def _batches(self) -> Iterator[Batch]:
        """On a CPU, a loader of its own would only take a core from the network."""
        on_gpu = self._distributed.device.type == "cuda"
        cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        loader = DataLoader(
            _Steps(self.task, self._distributed.rank),
            batch_size=None,
            sampler=range(self.state.step, _MOST_STEPS),
            num_workers=min(cores, _MOST_LOADERS) if on_gpu else 0,
            pin_memory=on_gpu,
            worker_init_fn=_begin_loading,
        )
        return iter(loader)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self._network.load_state_dict(checkpoint.groups["network"])
        self._average.load_state_dict(checkpoint.groups["average"])
        moments = {
            int(group.removeprefix("optimizer/")): tensors
            for group, tensors in checkpoint.groups.items()
            if group.startswith("optimizer/")
        }
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})


class _Steps(Dataset[Batch]):
    def __init__(self, task: Task, rank: int) -> None:
        self._task, self._rank = task, rank

    def __getitem__(self, step: int) -> Batch:
        return self._task.batch(step, self._rank)


def _begin_loading(_: int) -> None:
    os.setpgrp()  # Out of reach of Ctrl-C and torchrun, as the trainer needs its last batch.
    cv2.setNumThreads(0)


def _numbers(network: nn.Module) -> list[Tensor]:
    tensors = (*network.parameters(), *network.buffers())
    return [tensor.detach() for tensor in tensors if tensor.is_floating_point()]


def _relative_rate(state: RunState, done: float) -> float:
    final, warm_up_steps = state.recipe.final_rate, state.recipe.warm_up_steps
    warm = state.step / warm_up_steps if warm_up_steps else done / _WARM_UP
    return min(1.0, 0.01 + warm) * (final + (1 - final) * (1 + math.cos(math.pi * done)) / 2)


def _optimizer(network: nn.Module, recipe: Schedule) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        in_backbone = name.startswith("backbone.")
        rate = recipe.backbone_learning_rate if in_backbone else recipe.learning_rate
        decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    return (Muon if recipe.optimizer == "muon" else torch.optim.AdamW)(
        [
            {"params": parameters, "peak_lr": rate, "weight_decay": decay}
            for (rate, decay), parameters in groups.items()
        ],
        foreach=True,
    )
