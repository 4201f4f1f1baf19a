"""What the trainer and the exporter expect of every detector."""

from collections.abc import Iterable
from typing import ClassVar

from torch import Tensor, nn
from torchvision.ops import complete_box_iou_loss

from defect_perception.networks.predictions import Predictions, Targets

_PIXEL_MEAN, _PIXEL_DEVIATION = 114.0, 58.0  # ImageNet's, averaged over the channels


class Network(nn.Module):
    """Built from the label count, `pretrained`, and its own options by keyword."""

    backbone: nn.ModuleList  # Its stages, from the picture on.
    takes_depth = False
    additions: ClassVar[tuple[str, ...]] = ()  # Options that a trained network may gain.
    # Tensors of the state that have an entry for each label: a pattern of their names, and those
    # axes. The labels come last along each axis.
    label_axes: ClassVar[dict[str, tuple[int, ...]]] = {"head.branches.?.1.[wb]*": (0,)}

    def forward(self, image: Tensor, *depth: Tensor, truth: Targets | None = None) -> Predictions:
        """`image` is uint8 BGR, [B, H, W, 3], with H and W multiples of 32. Training gives the
        `truth`, and then gets a prediction for every cell, with whatever else its loss needs.
        """
        return self.finish(self.begin(image), *depth)

    def begin(self, image: Tensor) -> list[Tensor]:
        """The maps of the first stage, which a fine-tuned model shares with the one before it."""
        return [self.backbone[0](normalised(image))]

    def finish(self, begun: list[Tensor], *depth: Tensor) -> Predictions:
        raise NotImplementedError

    def box_loss(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        """[N], for two sets of [N, 4] boxes."""
        return complete_box_iou_loss(predicted, wanted)

    def study_labels(self, present: Tensor) -> None:
        """Called before training with [photos, labels]: whether each photo shows each label."""


def normalised(image: Tensor) -> Tensor:
    return (image.float().permute(0, 3, 1, 2) - _PIXEL_MEAN) * (1 / _PIXEL_DEVIATION)


def turn_to_bgr(first: nn.Conv2d) -> None:
    """ImageNet's weights expect RGB. Turning them round once saves converting every frame."""
    first.weight.data = first.weight.data.flip(1)


def maps_of_first_stage(image: Tensor, stage: nn.Module) -> list[Tensor]:
    """At strides 4 and 8, for a stage whose last part halves the map."""
    *to_quarter, to_eighth = stage.children()
    x = normalised(image)
    for layer in to_quarter:
        x = layer(x)
    return [x, to_eighth(x)]


def with_later_stages(begun: list[Tensor], stages: Iterable[nn.Module]) -> list[Tensor]:
    """The maps of the first stage, and that of each stage after it."""
    maps = list(begun)
    for stage in list(stages)[1:]:
        maps.append(stage(maps[-1]))
    return maps
