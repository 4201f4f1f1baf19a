"""Depth Anything V2, from transformers, with the input and output of our depth graphs."""

from typing import Any

import torch
from torch import Tensor, nn

_RGB_MEAN, _RGB_DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class DepthAnything(nn.Module):
    def __init__(self, model: Any, width: int, height: int) -> None:
        super().__init__()
        self.model = model
        self.mean, self.deviation = (
            nn.Parameter(torch.tensor(values)[:, None, None], requires_grad=False)
            for values in (_RGB_MEAN, _RGB_DEVIATION)
        )
        # DINOv2 resizes its position embeddings bicubically, which TensorRT cannot. With a fixed
        # input they are a constant.
        embeddings, patch = model.backbone.embeddings, model.config.patch_size
        tokens = 1 + (height // patch) * (width // patch)
        like = torch.zeros(1, tokens, embeddings.position_embeddings.shape[2])
        resized = embeddings.interpolate_pos_encoding(like, height, width).detach()
        embeddings.position_embeddings = nn.Parameter(resized.contiguous())
        embeddings.interpolate_pos_encoding = lambda *_: embeddings.position_embeddings

    def forward(self, image: Tensor) -> Tensor:
        blue, green, red = image.float().unbind(3)
        pixels = (torch.stack([red, green, blue], dim=1) - self.mean) / self.deviation
        return self.model(pixel_values=pixels).predicted_depth
