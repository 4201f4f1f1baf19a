"""Draws training batches from several sets at once."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from defect_perception.errors import InputError
from defect_perception.frame import Pixels
from defect_perception.inference.letterbox import PADDING
from defect_perception.pictures import resize
from defect_perception.sources.photos import open_photo
from defect_perception.training.augmentation import move_boxes, random_light, random_view
from defect_perception.training.datasets import LabelledPhoto, read_split, split_holdout
from defect_perception.training.recipe import Recipe, TrainingSet

_WHOLE_FRAME_EVERY = 4
_ON_A_DEFECT = 0.85
_LEAST_ZOOM, _MOST_ZOOM = 0.65, 1.8  # Relative to the scale at which the detector sees the photo.
_NEGLIGIBLE, _MIN_VISIBLE = 0.15, 0.5
_MIN_SIDE_PX = 3
_CACHED_PHOTOS = 2500


class Targets(NamedTuple):
    boxes: Tensor  # [B, most objects, 4]
    labels: Tensor  # [B, most objects]; -1 pads
    known: Tensor  # [B, labels]: whether the photo's set says anything about the label


@dataclass(frozen=True)
class _Set:
    photos: list[LabelledPhoto]
    known: NDArray[np.bool_]


class _Sample(NamedTuple):
    image: Pixels
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    known: NDArray[np.bool_]


class BatchSampler:
    """Most steps take small crops around defects, which are rare and hard. The rest take frames
    of the size that the detector runs on, for whole strings and plain background.
    """

    def __init__(self, recipe: Recipe, data: Path) -> None:
        self._recipe = recipe
        self._sets = [self._read_set(data, entry) for entry in recipe.sets]
        shares = np.array([entry.share for entry in recipe.sets])
        self._shares = shares / shares.sum()
        self._is_component = np.isin(recipe.labels, recipe.components)
        self._pyramid = lru_cache(_CACHED_PHOTOS)(self._read_pyramid)

    def batch(self, step: int) -> tuple[Tensor, Targets]:
        """The same step always gives the same batch, so a resumed run repeats nothing."""
        recipe = self._recipe
        rng = np.random.default_rng([recipe.seed, step])
        whole = step % _WHOLE_FRAME_EVERY == 0
        size = (recipe.input_width, recipe.input_height) if whole else (recipe.crop_size,) * 2
        count = max(2, round(recipe.crops_per_step * recipe.crop_size**2 / math.prod(size)))
        samples = [self._sample(rng, size, whole) for _ in range(count)]

        most = max(1, *(len(sample.labels) for sample in samples))
        boxes = torch.zeros(count, most, 4)
        labels = torch.full((count, most), -1)
        for row, sample in enumerate(samples):
            boxes[row, : len(sample.labels)] = torch.from_numpy(sample.boxes)
            labels[row, : len(sample.labels)] = torch.from_numpy(sample.labels)
        known = torch.from_numpy(np.stack([sample.known for sample in samples]))
        images = torch.from_numpy(np.stack([sample.image for sample in samples]))
        return images, Targets(boxes, labels, known)

    def _read_set(self, data: Path, entry: TrainingSet) -> _Set:
        photos, _ = split_holdout(read_split(data / entry.folder, "train", entry.labels))
        found = {label for photo in photos for label in photo.labels}
        if unknown := found - set(entry.labels.values()):
            names = ", ".join(sorted(unknown))
            raise InputError(f"{data / entry.folder} has classes that the recipe lacks: {names}")
        return _Set(photos, np.isin(self._recipe.labels, list(entry.known_labels)))

    def _read_pyramid(self, path: Path) -> tuple[NDArray[np.float64], float, list[Pixels]]:
        """The photo's size, the detector's scale for it, and copies at 1 and 2 times that."""
        try:
            picture = open_photo(path)
            image = picture.bgr(*picture.size)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        size = np.array(picture.size, float)
        fit = float(min((self._recipe.input_width, self._recipe.input_height) / size))
        scales = sorted({min(fit, 1.0), min(2 * fit, 1.0)})
        return size, fit, [resize(image, *(size * s).round().astype(int)) for s in scales]

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...], whole: bool) -> _Sample:
        source = self._sets[rng.choice(len(self._sets), p=self._shares)]
        photo = source.photos[rng.integers(len(source.photos))]
        labels = np.array([self._recipe.labels.index(name) for name in photo.labels], np.int64)
        photo_size, fit, pyramid = self._pyramid(photo.path)

        # The mean of two draws favours the middle of the range, the scale that is run most.
        zoom = math.exp(rng.uniform(math.log(_LEAST_ZOOM), math.log(_MOST_ZOOM), 2).mean())
        if rng.random() < 0.1:
            zoom *= rng.uniform(0.5, 0.8)  # Hardware further away than any set shows it.
        view = random_view(rng, fit * zoom)
        focus = (
            photo_size * rng.uniform(0.35, 0.65, 2)
            if whole
            else self._focus(rng, photo, labels, photo_size)
        )
        shift = np.array(size) * (0.5 if whole else rng.uniform(0.2, 0.8, 2)) - view @ focus

        level = pyramid[-1 if zoom > 1.2 else 0]
        from_level = view * (photo_size / level.shape[1::-1])
        # Boxes count from a pixel's corner and warpAffine from its centre.
        warp = np.column_stack([from_level, shift + from_level.sum(axis=1) / 2 - 0.5])
        image = cv2.warpAffine(level, warp, size, borderValue=(PADDING,) * 3)

        moved = move_boxes(photo.boxes, view, shift)
        boxes = moved.clip(0, np.tile(size, 2))
        sides = boxes[:, 2:] - boxes[:, :2]
        visible = sides.prod(axis=1) / (moved[:, 2:] - moved[:, :2]).prod(axis=1).clip(min=1e-6)
        # A piece of a string is still a string, but a corner of a slanting one's box is empty.
        centres = (moved[:, :2] + moved[:, 2:]) / 2
        is_piece = self._is_component[labels] & ((centres > 0) & (centres < size)).all(axis=1)
        keep = (is_piece | (visible >= _MIN_VISIBLE)) & (sides >= _MIN_SIDE_PX).all(axis=1)
        known = source.known.copy()
        known[labels[~keep & (visible > _NEGLIGIBLE)]] = False  # Neither object nor background.
        return _Sample(random_light(rng, image), boxes[keep], labels[keep], known)

    def _focus(
        self,
        rng: np.random.Generator,
        photo: LabelledPhoto,
        labels: NDArray[np.int64],
        photo_size: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """A point for a crop to show: on a defect, on any object, or anywhere."""
        defects = photo.boxes[~self._is_component[labels]]
        if len(defects) and rng.random() < _ON_A_DEFECT:
            box = rng.choice(defects)
        elif len(photo.boxes) and rng.random() < 0.6:
            box = rng.choice(photo.boxes)
        else:
            box = np.concatenate([(0, 0), photo_size])
        return np.asarray(box[:2] + (box[2:] - box[:2]) * rng.uniform(0.2, 0.8, 2))
