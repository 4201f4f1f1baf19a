"""A fine-tuned model that keeps the labels of the one before it, exactly."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from defect_perception.networks.network import Network
from defect_perception.networks.predictions import Predictions

_NEVER = -30.0  # The logit of a label that a branch does not answer for.


def joined_labels(branch_labels: Sequence[Sequence[str]]) -> list[str]:
    """An empty name is a label that its branch no longer answers for."""
    return list(dict.fromkeys(label for labels in branch_labels for label in labels if label))


class Branched(nn.Module):
    """Networks with the same first stage, which runs once. Each finds the labels that it has
    learned. Where two know a label both answer, so that new photos cannot undo the old skill
    unless the user asks for that.
    """

    def __init__(self, networks: Sequence[Network], branch_labels: Sequence[Sequence[str]]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(networks)
        self.decode = _Join(branch_labels)
        self._networks = list(networks)

    def forward(self, image: Tensor, *depth: Tensor) -> Predictions:
        begun = self._networks[0].begin(image)
        return self.decode([network.finish(begun, *depth) for network in self._networks])


class _Join(nn.Module):
    def __init__(self, branch_labels: Sequence[Sequence[str]]) -> None:
        super().__init__()
        labels = joined_labels(branch_labels)
        self._columns = [
            [own.index(label) if label in own else None for label in labels]
            for own in branch_labels
        ]

    def forward(self, branches: Sequence[Predictions]) -> Predictions:
        logits = []
        for (_, own, *_), columns in zip(branches, self._columns, strict=True):
            never = torch.full_like(own[..., :1], _NEVER)
            logits.append(
                torch.cat([never if c is None else own[..., c : c + 1] for c in columns], 2)
            )
        boxes, _, cells, *_ = zip(*branches, strict=True)
        return Predictions(torch.cat(boxes, dim=1), torch.cat(logits, dim=1), torch.cat(cells))
