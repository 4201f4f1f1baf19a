"""Batches for depth: rendered photos with exact depth, and real ones with hardware pasted on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from defect_perception.errors import InputError
from defect_perception.frame import Pixels
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.augmentation import move_boxes, random_light, warped
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.data.pool import PhotoPool
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.recipe import DepthRecipe
from defect_perception.training.task import Batch

Map = NDArray[np.float32]

_HARDWARE_PERCENTILE = 98.5  # Of a rendered photo's inverse range; it becomes 1.
_MOST_ZOOM, _MOST_PASTED_ZOOM, _MOST_REAL_ZOOM, _MOST_ROLL = 2.4, 5.0, 1.4, 0.15
_PASTED_SHARE = 0.7
_HARDWARE_FROM = 0.6
_MOST_BOXES = 4
_NEW_PHOTOS_PER_STEP = 0.5


class DepthTargets(NamedTuple):
    """The rendered samples come first in a batch, and then the real ones."""

    exact: Tensor  # [rendered, H, W]
    plain: Tensor  # [real, H, W, 3]: before the pasting and the change of light
    pasted: Tensor  # [real, H, W]: the inverse range of what was pasted, and 0 elsewhere
    boxes: Tensor  # [real, boxes, 4] of labelled objects; empty ones pad
    in_a_box: Tensor  # [real, H, W]


class DepthSampler:
    def __init__(self, recipe: DepthRecipe, sets: Sequence[LoadedSet]) -> None:
        self._recipe = recipe
        self._size = recipe.crop_width, recipe.input_height
        rendered = [p for s in sets if s.entry.folder == recipe.exact for p in s.parts.trained]
        real = [each for each in sets if each.entry.folder != recipe.exact]
        self._rendered = PhotoPool(rendered, self._read_rendered, _NEW_PHOTOS_PER_STEP)
        self._real = [PhotoPool(s.parts.trained, self._read, _NEW_PHOTOS_PER_STEP) for s in real]
        shares = np.array([each.entry.share for each in real])
        self._shares = shares / shares.sum()

    def batch(self, step: int, rank: int) -> Batch:
        recipe = self._recipe
        rng = np.random.default_rng([recipe.seed, step, rank])
        at = step, rank
        rendered = [
            self._rendered_view(rng, at, _MOST_ZOOM, _MOST_ROLL)
            for _ in range(recipe.rendered_per_step)
        ]
        real = [self._real_view(rng, at) for _ in range(recipe.real_per_step)]
        images = [random_light(rng, image, recolour=0.3) for image, *_ in (*rendered, *real)]
        columns = [depth for _, depth in rendered], *list(zip(*real, strict=True))[1:]
        targets = DepthTargets(*(torch.from_numpy(np.stack(column)) for column in columns))
        return Batch([torch.from_numpy(np.stack(images))], targets)

    def _read(self, photo: LabelledPhoto, factor: int = 1) -> Pixels:
        size = factor * self._recipe.input_width, factor * self._recipe.input_height
        return open_photo(photo.path).bgr(*size)

    def _read_rendered(self, photo: LabelledPhoto) -> tuple[list[Pixels], Map]:
        path = photo.path.parent.parent / "depth" / f"{photo.path.stem}.npy"
        try:
            inverse_range = 1 / np.load(path)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read its depth, {path}: {error}") from error
        inverse_range /= np.percentile(inverse_range, _HARDWARE_PERCENTILE)
        return [self._read(photo), self._read(photo, 2)], inverse_range.clip(max=2).astype(
            np.float32
        )

    def _view(
        self, rng: np.random.Generator, zoom: float, roll: float, spread: float
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """From the pixels of the network's input to those of a crop: a matrix and a shift."""
        frame = np.array([self._recipe.input_width, self._recipe.input_height])
        cos, sin = np.cos(roll), np.sin(roll)
        view = np.array([[cos, -sin], [sin, cos]]) * zoom * (rng.choice((-1, 1)), 1)
        room = (frame - np.divide(self._size, zoom)).clip(min=0) * (spread, 1)
        focus = frame / 2 + room * rng.uniform(-0.5, 0.5, 2)
        return view, np.divide(self._size, 2) - view @ focus

    def _rendered_view(
        self, rng: np.random.Generator, at: tuple[int, int], most_zoom: float, roll: float
    ) -> tuple[Pixels, Map]:
        _, (pyramid, inverse_range) = self._rendered.pick(rng, *at)
        zoom = most_zoom ** (rng.random() ** 2)
        # The tower is in the middle, and most views should show some of it.
        view, shift = self._view(rng, zoom, rng.uniform(-roll, roll), 0.4 + 0.6 * rng.random())
        frame = pyramid[0].shape[1::-1]
        image, depth = (
            warped(source, frame, view, shift, self._size, border=None)
            for source in (pyramid[int(zoom > 1.3)], inverse_range)
        )
        return image, depth

    def _real_view(self, rng: np.random.Generator, at: tuple[int, int]) -> tuple[NDArray[Any], ...]:
        pool = self._real[rng.choice(len(self._real), p=self._shares)]
        photo, pixels = pool.pick(rng, *at)
        frame = pixels.shape[1::-1]
        view, shift = self._view(rng, _MOST_REAL_ZOOM ** (rng.random() ** 2), 0.0, 1.0)
        image = plain = warped(pixels, frame, view, shift, self._size, border=None)

        moved = move_boxes(photo.boxes, view * np.divide(frame, photo.size), shift)
        cut = moved.clip(0, self._size * 2)
        in_a_box = np.zeros(self._size[::-1], bool)
        for x1, y1, x2, y2 in cut.round().astype(int):
            in_a_box[y1:y2, x1:x2] = True
        # A box that is cut on one axis only still has its object at every place along that axis.
        is_cut = (cut != moved).reshape(-1, 2, 2).any(axis=1)
        is_wide = (moved[:, 2] - moved[:, 0] > moved[:, 3] - moved[:, 1])[:, None]
        cut[(is_cut & (is_wide != (True, False))).any(axis=1)] = 0
        boxes = np.pad(cut, ((0, _MOST_BOXES), (0, 0)))[:_MOST_BOXES].astype(np.float32)

        pasted = np.zeros(self._size[::-1], np.float32)
        if rng.random() < _PASTED_SHARE:
            hardware, inverse_range = self._rendered_view(rng, at, _MOST_PASTED_ZOOM, np.pi)
            cover = (4 * (inverse_range - _HARDWARE_FROM) + 0.5).clip(0, 1)
            hardware = random_light(rng, hardware, recolour=0.5)
            image = cv2.blendLinear(hardware, plain, cover, 1 - cover)
            pasted = inverse_range * (cover > 0)
        return image, plain, pasted, boxes, in_a_box
