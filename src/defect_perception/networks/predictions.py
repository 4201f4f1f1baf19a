"""What a detector predicts, and what it should."""

from typing import NamedTuple

from torch import Tensor


class Targets(NamedTuple):
    boxes: Tensor  # [B, most objects, 4]
    labels: Tensor  # [B, most objects]; -1 pads
    known: Tensor  # [B, labels]: whether the photo's set says anything about the label


class Answers(NamedTuple):
    boxes: Tensor  # [layers, B, queries, 4]
    logits: Tensor  # [layers, B, queries, labels]


class Queries(NamedTuple):
    """What a DETR is trained on."""

    free: Answers  # The selected cells, then each layer of the decoder.
    denoised: Answers  # For each group, a near copy of each target, then a far one.


class Predictions(NamedTuple):
    boxes: Tensor  # [B, cells, 4]: x1, y1, x2, y2 in pixels
    logits: Tensor  # [B, cells, labels]
    cells: Tensor  # [cells, 3]: centre x, centre y, stride. Empty for the answers of a decoder.
    sides: Tensor | None = None  # [B, cells, 4, bins]: logits of each side's distance in cells
    queries: Queries | None = None
