"""Trained weights, from a run or a model folder, and their reuse for other labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from defect_perception.errors import ModelError
from defect_perception.inference.model_store import (
    WEIGHTS_FILE,
    ModelCard,
    load_any_model,
    model_folder,
)
from defect_perception.networks.blocks.folding import folded
from defect_perception.networks.branched import Branched, joined_labels
from defect_perception.networks.network import Network
from defect_perception.networks.registry import ARCHITECTURES, build_network
from defect_perception.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from defect_perception.training.recipe import Recipe, Schedule


class Branch(NamedTuple):
    labels: Sequence[str]
    tensors: dict[str, Tensor]


@dataclass(frozen=True)
class Weights:
    architecture: str
    options: dict[str, bool | str]
    branches: list[Branch]
    history: str
    card: ModelCard | None = None  # Of a model folder.
    start_card: ModelCard | None = None  # Of the model that a run began from.

    @classmethod
    def load(cls, name_or_folder: str) -> "Weights":
        if (Path(name_or_folder) / CHECKPOINT_FILE).is_file():
            return cls.of_run(Checkpoint.load(Path(name_or_folder)))
        card, path = (
            load_any_model(name_or_folder).card,
            model_folder(name_or_folder) / WEIGHTS_FILE,
        )
        if card.kind == "depth":
            raise ModelError(
                f"{name_or_folder} is a depth model, which continues only from its run"
            )
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{name_or_folder} has no usable {WEIGHTS_FILE}: {error}") from error
        if not isinstance(card, ModelCard):
            return cls(card.architecture, {}, [Branch((), tensors)], card.training)
        branches = [
            Branch(labels, _within(f"branches.{index}.", tensors))
            for index, labels in enumerate(card.branches)
        ] or [Branch(card.labels, tensors)]
        return cls(card.architecture, card.options, branches, card.training, card)

    @classmethod
    def of_run(cls, checkpoint: Checkpoint) -> "Weights":
        state, recipe = checkpoint.state, checkpoint.state.recipe
        if not isinstance(recipe, Recipe):
            only = Branch((), checkpoint.groups["average"])
            return cls(recipe.architecture, {}, [only], state.history)
        kept = [
            Branch(labels, checkpoint.groups[f"kept/{index}"])
            for index, labels in enumerate(state.kept_branches)
        ]
        branches = [*kept, Branch(recipe.labels, checkpoint.groups["average"])]
        return cls(
            recipe.architecture, recipe.options, branches, state.history, None, state.start_card
        )

    @property
    def labels(self) -> list[str]:
        return joined_labels([branch.labels for branch in self.branches])

    def is_network_of(self, recipe: Schedule) -> bool:
        options = recipe.options if isinstance(recipe, Recipe) else {}
        additions = getattr(ARCHITECTURES.get(self.architecture), "additions", ())
        added = {name: True for name in additions if options.get(name)}
        return (self.architecture, self.options | added) == (recipe.architecture, options)

    @property
    def takes_depth(self) -> bool:
        return build_network(self.architecture, 1, False, **self.options).takes_depth

    def network(self) -> nn.Module:
        """Ready to detect."""
        networks = []
        for labels, tensors in self.branches:
            networks.append(build_network(self.architecture, len(labels), False, **self.options))
            try:
                networks[-1].load_state_dict(tensors)
            except RuntimeError as error:
                raise ModelError(f"the weights are not those of a {self.architecture}") from error
        if len(networks) == 1:
            return networks[0].eval()
        return Branched(networks, [branch.labels for branch in self.branches]).eval()

    def still_needed_beside(self, labels: Sequence[str]) -> list[Branch]:
        """The branches that know some label which is not among these."""
        return [branch for branch in self.branches if set(branch.labels) - {"", *labels}]

    def copy_backbone_into(self, network: nn.Module) -> None:
        """For another architecture on the same backbone."""
        backbone = network.get_submodule("backbone")
        tensors = _within("backbone.", self.branches[0].tensors)
        if self.labels:
            first = replace(self, branches=self.branches[:1]).network()
            tensors = folded(first).get_submodule("backbone").state_dict()
        try:
            backbone.load_state_dict(backbone.state_dict() | tensors)  # It may have more branches.
        except RuntimeError as error:
            raise ModelError(f"a {self.architecture} has another backbone") from error

    def copy_into(self, network: Network, labels: Sequence[str]) -> None:
        """Copies the branch that knows most of the labels. What is new keeps its fresh weights."""
        source = max(reversed(self.branches), key=lambda b: len(set(b.labels) & set(labels)))
        shared = [label for label in labels if label in source.labels]
        for name, own in network.state_dict().items():
            theirs = source.tensors.get(name, own)
            axes = next((a for p, a in network.label_axes.items() if fnmatchcase(name, p)), ())
            own[_entries(own, axes, labels, shared)] = theirs[
                _entries(theirs, axes, source.labels, shared)
            ]


def _entries(
    tensor: Tensor, axes: tuple[int, ...], labels: Sequence[str], shared: Sequence[str]
) -> tuple[Tensor, ...]:
    """An index of what belongs to no label, or to a shared one."""
    kept = []
    for axis, length in enumerate(tensor.shape[: max(axes, default=-1) + 1]):
        first = length - len(labels) * (axis in axes)
        of_labels = [first + labels.index(label) for label in shared if axis in axes]
        kept.append(torch.tensor([*range(first), *of_labels], dtype=torch.long))
    return torch.meshgrid(*kept, indexing="ij") if kept else ()


def _within(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
