"""Draws training batches from several sets at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from defect_perception.frame import Pixels
from defect_perception.inference.depth import DepthEstimator, DepthMap
from defect_perception.inference.letterbox import PADDING
from defect_perception.networks.predictions import Targets
from defect_perception.pictures import resize
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.augmentation import (
    move_boxes,
    random_light,
    random_view,
    warped,
)
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.data.pasting import cut_patches, pasted
from defect_perception.training.data.pool import PhotoPool
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.recipe import Recipe
from defect_perception.training.strings.labels import box_in_view, owners
from defect_perception.training.strings.painted_objects import paint_objects
from defect_perception.training.task import Batch

_WHOLE_FRAME_EVERY = 4
_NEGLIGIBLE, _MIN_VISIBLE = 0.15, 0.5
_MIN_SIDE_PX = 3
_NEW_PHOTOS_PER_STEP = 0.25


class _Sample(NamedTuple):
    image: Pixels
    depth: DepthMap | None
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    known: NDArray[np.bool_]


class BatchSampler:
    """Most steps take small crops around defects, which are rare and hard. The rest take frames
    of the size that the detector runs on, for whole strings and plain background.
    """

    def __init__(
        self, recipe: Recipe, sets: Sequence[LoadedSet], depth: DepthEstimator | None = None
    ) -> None:
        self._recipe, self._depth = recipe, depth
        self._pools = [PhotoPool(s.parts.trained, self._read, _NEW_PHOTOS_PER_STEP) for s in sets]
        self._known = [np.isin(recipe.labels, list(each.entry.known_labels)) for each in sets]
        shares = np.array([each.entry.share for each in sets])
        self._shares = shares / shares.sum()
        self._is_component = np.isin(recipe.labels, recipe.components)
        self._zooms = [np.log(each.entry.zoom or recipe.zoom) for each in sets]
        lent = [p for each in sets if each.entry.lends_defects for p in each.parts.trained]
        self._patches = cut_patches(lent, recipe.components) if recipe.paste else []

    def batch(self, step: int, rank: int = 0) -> Batch:
        recipe = self._recipe
        rng = np.random.default_rng([recipe.seed, step, rank])
        whole = step % _WHOLE_FRAME_EVERY == 0
        size = (recipe.input_width, recipe.input_height) if whole else (recipe.crop_size,) * 2
        count = max(2, round(recipe.crops_per_step * recipe.crop_size**2 / math.prod(size)))
        samples = [self._mixed(rng, (step, rank), size, whole) for _ in range(count)]

        most = max(1, *(len(sample.labels) for sample in samples))
        boxes = torch.zeros(count, most, 4)
        labels = torch.full((count, most), -1)
        for row, sample in enumerate(samples):
            boxes[row, : len(sample.labels)] = torch.from_numpy(sample.boxes)
            labels[row, : len(sample.labels)] = torch.from_numpy(sample.labels)
        known = torch.from_numpy(np.stack([sample.known for sample in samples]))
        images, depths, *_ = zip(*samples, strict=True)
        inputs = [torch.from_numpy(np.stack(x)) for x in (images, depths) if x[0] is not None]
        return Batch(inputs, Targets(boxes, labels, known))

    def label_presence(self) -> Tensor:
        """[photos, labels]: whether each training photo shows each label."""
        photos = (photo for pool in self._pools for photo in pool.photos)
        return torch.tensor([[name in p.labels for name in self._recipe.labels] for p in photos])

    def _fit(self, photo: LabelledPhoto) -> float:
        """The scale at which the detector sees the photo."""
        return min(np.divide((self._recipe.input_width, self._recipe.input_height), photo.size))

    def _read(self, photo: LabelledPhoto) -> tuple[list[Pixels], DepthMap | None]:
        """Copies at once and twice the detector's scale, and the depth that it would be given."""
        small, large = (
            np.multiply(photo.size, min(1.0, factor * self._fit(photo))).round().astype(int).clip(1)
            for factor in (1, 2)
        )
        picture = open_photo(photo.path)
        image = picture.bgr(*large)
        depth = self._depth.estimate(picture) if self._depth else None
        return [resize(image, *small), image], depth

    def _mixed(
        self, rng: np.random.Generator, at: tuple[int, int], size: tuple[int, ...], whole: bool
    ) -> _Sample:
        """Sometimes two photos, side by side or blended: one alone is soon learned by heart."""
        source = rng.choice(len(self._pools), p=self._shares)  # Two sets share few known labels.
        if not self._recipe.mix or rng.random() > self._recipe.mix:
            return self._sample(rng, source, at, size, whole)
        seam = round(size[0] * rng.uniform(0.35, 0.65)) if whole or rng.random() < 0.5 else 0
        widths = (seam, size[0] - seam) if seam else (size[0], size[0])
        first, second = (self._sample(rng, source, at, (w, size[1]), whole) for w in widths)

        def join(one: Pixels, other: Pixels) -> Pixels:
            return np.hstack([one, other]) if seam else cv2.addWeighted(one, 0.5, other, 0.5, 0)

        return _Sample(
            join(first.image, second.image),
            None
            if first.depth is None or second.depth is None
            else join(first.depth, second.depth),
            np.vstack([first.boxes, np.add(second.boxes, (seam, 0, seam, 0))]),
            np.hstack([first.labels, second.labels]),
            first.known & second.known,
        )

    def _sample(
        self,
        rng: np.random.Generator,
        source: int,
        at: tuple[int, int],
        size: tuple[int, ...],
        whole: bool,
    ) -> _Sample:
        photo, (pyramid, depth) = self._pools[source].pick(rng, *at)
        photo_size, fit = np.array(photo.size), self._fit(photo)

        # The mean of two draws favours the middle of the range, the scale that is run most.
        least, most = self._zooms[source]
        zoom = math.exp(np.mean(rng.uniform(least, most, 2)))
        if rng.random() < self._recipe.far:
            zoom *= rng.uniform(0.3, 0.8)  # Hardware further away than any set shows it.
        image = pyramid[int(zoom > 1.2)]
        if self._patches and rng.random() < self._recipe.paste:
            patch = self._patches[rng.integers(len(self._patches))]
            image, photo = pasted(rng, image, photo, patch, self._recipe.components)
        labels = np.array([self._recipe.labels.index(name) for name in photo.labels], np.int64)
        components = self._is_component[labels].nonzero()[0]
        owner = [
            components[i] if i >= 0 else -1 for i in owners(photo.strings, photo.boxes[components])
        ]
        # A slanting string's box says nothing of the box that it has when it is turned.
        any_angle = bool(photo.strings) and set(components) <= set(owner)
        view = random_view(rng, fit * zoom, self._recipe.stretch, self._recipe.upright, any_angle)
        focus = (
            photo_size * rng.uniform(0.35, 0.65, 2)
            if whole
            else self._focus(rng, photo, labels, photo_size)
        )
        shift = np.array(size) * (0.5 if whole else rng.uniform(0.2, 0.8, 2)) - view @ focus

        image = warped(image, photo.size, view, shift, size, PADDING)
        if depth is not None:
            depth = warped(depth, photo.size, view, shift, size, 0)

        moved = move_boxes(photo.boxes, view, shift)
        boxes = moved.clip(0, np.tile(size, 2))
        sides = boxes[:, 2:] - boxes[:, :2]
        visible = sides.prod(axis=1) / (moved[:, 2:] - moved[:, :2]).prod(axis=1).clip(min=1e-6)
        # A piece of a string is still a string, but a corner of a slanting one's box is empty.
        centres = (moved[:, :2] + moved[:, 2:]) / 2
        is_piece = self._is_component[labels] & ((centres > 0) & (centres < size)).all(axis=1)
        keep = (is_piece | (visible >= _MIN_VISIBLE)) & (sides >= _MIN_SIDE_PX).all(axis=1)
        for index in set(owner) - {-1}:
            own = [
                x.moved(view, shift)
                for x, i in zip(photo.strings, owner, strict=True)
                if i == index
            ]
            box = box_in_view(own, size)
            boxes[index], keep[index], visible[index] = box or 0, bool(box), 0
        known = self._known[source].copy()
        known[labels[~keep & (visible > _NEGLIGIBLE)]] = False  # Neither object nor background.
        boxes, labels = boxes[keep], labels[keep]
        if self._recipe.paint and rng.random() < self._recipe.paint:
            for name, box in paint_objects(rng, image, boxes, at[0]):
                boxes = np.vstack([boxes, box])
                labels = np.append(labels, self._recipe.labels.index(name))
        return _Sample(random_light(rng, image, self._recipe.recolour), depth, boxes, labels, known)

    def _focus(
        self,
        rng: np.random.Generator,
        photo: LabelledPhoto,
        labels: NDArray[np.int64],
        photo_size: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """A point for a crop to show: on a defect, on any object, or anywhere."""
        defects = photo.boxes[~self._is_component[labels]]
        if len(defects) and rng.random() < self._recipe.on_a_defect:
            box = rng.choice(defects)
        elif len(photo.boxes) and rng.random() < 0.6:
            box = rng.choice(photo.boxes)
        else:
            box = np.concatenate([(0, 0), photo_size])
        return np.asarray(box[:2] + (box[2:] - box[:2]) * rng.uniform(0.2, 0.8, 2))
