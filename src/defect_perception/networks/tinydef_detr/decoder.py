"""Selects the best cells as queries, and refines them layer by layer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from defect_perception.networks.blocks.conv import Conv
from defect_perception.networks.blocks.dense_head import cells_and_rows
from defect_perception.networks.predictions import Answers, Predictions, Queries, Targets
from defect_perception.networks.tinydef_detr.answer_head import AnswerHead
from defect_perception.networks.tinydef_detr.deformable_attention import DeformableAttention, Shapes
from defect_perception.networks.tinydef_detr.denoising import noisy_copies
from defect_perception.networks.tinydef_detr.scale import NOMINAL_SIDE, STRIDES, Scale
from defect_perception.networks.tinydef_detr.transformer import FeedForward, SelfAttention

_FEWEST_QUERIES = 30
_ANCHOR_IN_CELLS = 4
_UNKNOWN_PENALTY = 20


class Decoder(nn.Module):
    def __init__(self, scale: Scale, label_count: int) -> None:
        super().__init__()
        self._scale, width = scale, scale.width
        self.project = nn.ModuleList(Conv(width, width, activation=nn.Identity) for _ in STRIDES)
        self.as_query = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.of_label = nn.Embedding(label_count, width)
        self.of_box = nn.Sequential(nn.Linear(4, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.layers = nn.ModuleList(_Layer(scale) for _ in range(scale.decoder_layers))
        self.select = AnswerHead(width, label_count)
        self.decode = _Best()  # The name keeps the ranking in FP32.
        self.heads = nn.ModuleList(AnswerHead(width, label_count) for _ in self.layers)

    def forward(self, maps: Sequence[Tensor], truth: Targets | None) -> Predictions:
        projected = [project(x) for project, x in zip(self.project, maps, strict=True)]
        cells, memory = cells_and_rows(projected, STRIDES)
        reach = cells[:, 2:] * (_ANCHOR_IN_CELLS / 2)
        anchors = torch.cat([cells[:, :2] - reach, cells[:, :2] + reach], dim=1)
        candidates = self.as_query(memory)
        count = min(len(cells), max(_FEWEST_QUERIES, len(cells) // self._scale.cells_per_query))
        promise = self.select.labels(candidates)
        if truth is not None:  # Objects that the set does not label must not take all the queries.
            every = torch.arange(promise.shape[2], device=promise.device)
            is_wanted = truth.known | (truth.labels[..., None] == every).any(dim=1)
            promise = promise - _UNKNOWN_PENALTY * ~is_wanted[:, None]
        best = self.decode(promise, count)
        queries = candidates.gather(1, best[..., None].expand(-1, -1, candidates.shape[2]))
        selected = self.select(queries, anchors[best])
        queries, boxes, shapes = queries.detach(), selected[0].detach(), [x.shape[2:] for x in maps]
        if truth is None:
            return Predictions(*self._refined(queries, boxes, memory, shapes)[-1], cells[:0])

        copies = noisy_copies(truth, self._scale.denoising, count)
        queries = torch.cat([queries, self.of_label(copies.labels)], dim=1)
        boxes = torch.cat([boxes, copies.boxes], dim=1)
        answers = self._refined(queries, boxes, memory, shapes, copies.hidden)
        layers = [torch.stack(each) for each in zip(*answers, strict=True)]
        free = (
            torch.cat([a[None], b[:, :, :count]]) for a, b in zip(selected, layers, strict=True)
        )
        taught = Queries(Answers(*free), Answers(*(each[:, :, count:] for each in layers)))
        boxes, logits = self.select(candidates, anchors[None])
        return Predictions(boxes, logits, cells, queries=taught)

    def _refined(
        self,
        queries: Tensor,
        boxes: Tensor,
        memory: Tensor,
        shapes: Shapes,
        hidden: Tensor | None = None,
    ) -> list[tuple[Tensor, Tensor]]:
        answers = []
        for layer, head in zip(self.layers, self.heads, strict=True):
            position = self.of_box(boxes / NOMINAL_SIDE)
            queries = layer(queries, position, boxes, memory, shapes, hidden)
            answers.append(head(queries, boxes))
            boxes = answers[-1][0].detach()
        return answers


class _Best(nn.Module):
    def forward(self, logits: Tensor, count: int) -> Tensor:
        return logits.amax(dim=2).topk(count, dim=1).indices


class _Layer(nn.Module):
    def __init__(self, scale: Scale) -> None:
        super().__init__()
        self.among = SelfAttention(scale.width, scale.heads)
        self.sample = DeformableAttention(scale)
        self.feed_forward = FeedForward(scale.width, scale.feed_forward, nn.ReLU)

    def forward(
        self,
        queries: Tensor,
        position: Tensor,
        boxes: Tensor,
        memory: Tensor,
        shapes: Shapes,
        hidden: Tensor | None,
    ) -> Tensor:
        queries = self.among(queries, position, hidden)
        return self.feed_forward(self.sample(queries, position, boxes, memory, shapes))
