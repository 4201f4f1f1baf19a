"""Strips for the reader: of real strings, and of painted ones on real backgrounds."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from defect_perception.arrays import Floats, lengths
from defect_perception.discs import INSULATOR
from defect_perception.frame import Pixels
from defect_perception.inference.letterbox import PADDING
from defect_perception.inference.reader.maps import (
    DIAMETER_PX,
    PITCH_PX,
    STRETCH,
    STRIP_HEIGHT,
    Map,
)
from defect_perception.pictures import resize
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.augmentation import random_light, turn, warped
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.data.pool import PhotoPool
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.recipe import ReaderRecipe
from defect_perception.training.strings.labels import StringLabel, owners
from defect_perception.training.strings.painting import (
    behind,
    paint_bars,
    paint_string,
    some_strings,
)
from defect_perception.training.strings.targets import DEFECTS, Mark, StripTargets
from defect_perception.training.task import Batch

_SIZE = (160, STRIP_HEIGHT)
_SEARCHING = 0.3  # The share of strips like the first look at a box, at any scale and askew.
_ON_A_DEFECT, _ON_AN_END, _ANYWHERE = 0.33, 0.5, 0.12
_LEAST_PX = 9  # Of a disc in its photo, for its defects to be known.
_NEW_PHOTOS_PER_STEP, _LEVELS = 0.5, 4
_BLACK = 14
_NO_STRING = "no_string"  # The label of what a detector will box, but is no row of discs.
_MAPS = {each.name.lower(): each for each in DEFECTS}


class ReaderTargets(NamedTuple):
    wanted: Tensor
    weights: Tensor


class _Strip(NamedTuple):
    image: Pixels
    targets: StripTargets


class StripSampler:
    def __init__(self, recipe: ReaderRecipe, sets: Sequence[LoadedSet]) -> None:
        self._recipe, self._entries = recipe, [each.entry for each in sets]
        self._pools = [PhotoPool(s.parts.trained, _pyramid, _NEW_PHOTOS_PER_STEP) for s in sets]
        shares = np.array([entry.share for entry in self._entries])
        of_strings = shares * [bool(entry.strings) for entry in self._entries]
        of_scenery = shares * [not entry.cut_out for entry in self._entries]
        self._of_strings, self._of_scenery = (x / x.sum() for x in (of_strings, of_scenery))

    def batch(self, step: int, rank: int = 0) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, step, rank])
        images, targets = [], []
        for _ in range(self._recipe.strips_per_step):
            draw = self._painted if rng.random() < self._recipe.paint else self._real
            image, own = draw(rng, (step, rank))
            if rng.random() < 0.15:
                image = cv2.convertScaleAbs(image, alpha=rng.uniform(1.1, 1.7))  # Overexposed.
            images.append(random_light(rng, image, self._recipe.recolour))
            targets.append((own.wanted, own.weights))
        wanted, weights = (torch.from_numpy(np.stack(x)) for x in zip(*targets, strict=True))
        return Batch([torch.from_numpy(np.stack(images))], ReaderTargets(wanted, weights))

    def _real(self, rng: np.random.Generator, at: tuple[int, int]) -> _Strip:
        source = rng.choice(len(self._pools), p=self._of_strings)
        photo, pyramid = self._pools[source].pick(rng, *at)
        strings = [x for x in photo.strings if x.kind != "pin" and x.diameter >= _LEAST_PX]
        if not strings or rng.random() < _ANYWHERE:
            return self._scenery(rng, at)
        sizes = np.array([string.diameter for string in strings])
        string = strings[rng.choice(len(strings), p=sizes / sizes.sum())]
        focus = rng.choice(string.centre_line())
        if rng.random() < _ON_AN_END:
            end, outwards = ((0, -1), (-1, 1))[rng.integers(2)]
            beyond = outwards * string.direction * string.diameter * rng.uniform(-0.5, 1.5)
            focus = string.course[end] + beyond
        if (marks := _marks(photo)) and rng.random() < _ON_A_DEFECT:
            mark = marks[rng.integers(len(marks))].centre
            string = min(strings, key=lambda x: _distance(x, mark))
            focus = _nearest_point(string, mark)

        pitch = string.pitch if string.kind != "composite" else None
        view = _random_view(rng, pitch and pitch / string.diameter) / string.diameter
        view = view @ turn(-math.atan2(*string.direction[::-1]))
        shift = _random_place(rng, abs(view[1] @ string.direction[::-1]) * string.diameter)
        image, targets = self._cut(source, photo, pyramid, view, shift - view @ focus)
        if self._entries[source].cut_out:
            is_black = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) < _BLACK).astype(np.uint8)
            outside = cv2.dilate(cv2.erode(is_black, np.ones((5, 5))), np.ones((7, 7)))
            cv2.copyTo(self._scenery(rng, at, is_empty=True).image, outside, image)
        if rng.random() < 0.15:
            self._cover_lightly(rng, image, targets)
        return _Strip(_coarser(rng, image) if rng.random() < 0.25 else image, targets)

    @staticmethod
    def _cover_lightly(rng: np.random.Generator, image: Pixels, targets: StripTargets) -> None:
        """Steel in front of a real string makes no gap. What it covers is no longer known."""
        covered = paint_bars(rng, image, int(rng.integers(1, 3)), DIAMETER_PX * 0.7)
        is_covered = resize(covered, *targets.wanted.shape[:0:-1]) > 60
        targets.weights[Map.HIDDEN] = 0
        for each in DEFECTS:
            if (targets.wanted[each] * is_covered).max() > 0.6:
                targets.weights[each] *= targets.wanted[each] < 0.05

    def _painted(self, rng: np.random.Generator, at: tuple[int, int]) -> _Strip:
        image, targets = self._scenery(rng, at, is_empty=True)
        first, twin = some_strings(rng, at[0])
        view = _random_view(rng, first.label.pitch and first.pitch)
        diameter = np.hypot(*view[:, 1])
        if rng.random() < 0.3:
            image = np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 2.5)))
        paint_bars(rng, image, int(rng.integers(6)) * (rng.random() < 0.4), diameter)
        reach = (len(first.label.course) - 1) * first.pitch / 2
        centre = _random_place(rng, diameter) + view[:, 0] * rng.uniform(-reach, reach)
        placed = [(first, centre)]
        if rng.random() < 0.3:  # Perhaps partly behind it.
            apart = view @ (rng.normal(0, 0.5), rng.choice([-1, 1]) * rng.uniform(0.55, 1.8))
            placed.insert(int(rng.random() < 0.25), (twin, centre + apart))
        strings = [paint_string(image, string, view, where) for string, where in placed]
        covered = paint_bars(rng, image, int(rng.integers(1, 4)) * (rng.random() < 0.4), diameter)
        for string in strings:
            targets.add(behind(string, covered), [], DEFECTS)
        is_sharp = rng.random() < 0.35
        image = (
            np.asarray(cv2.GaussianBlur(image, (3, 3), 0.5)) if is_sharp else _coarser(rng, image)
        )
        return _Strip(image, targets)

    def _scenery(
        self, rng: np.random.Generator, at: tuple[int, int], is_empty: bool = False
    ) -> _Strip:
        """Any part of a photo; if it `is_empty`, one without a string."""
        while True:
            source = rng.choice(len(self._pools), p=self._of_scenery)
            photo, pyramid = self._pools[source].pick(rng, *at)
            view = turn(rng.uniform(0, 2 * math.pi)) * math.exp(rng.uniform(-1, 0.7))
            focus = rng.uniform(0.1, 0.9, 2) * photo.size
            if hardware := [
                box
                for name, box in zip(photo.labels, photo.boxes, strict=True)
                if name == _NO_STRING
            ]:
                box = hardware[rng.integers(len(hardware))]
                focus = (box[:2] + box[2:]) / 2
                view = turn(rng.uniform(0, 2 * math.pi)) * rng.uniform(25, 150) / (box[2] - box[0])
            shift = np.divide(_SIZE, 2) - view @ focus
            boxes = _around(_insulators(photo), view, shift)
            is_hit = ((boxes[:, :2] < _SIZE) & (boxes[:, 2:] > 0)).all(axis=1).any()
            if not (is_empty and is_hit) or rng.random() < 0.02:  # Strings may fill every photo.
                return self._cut(source, photo, pyramid, view, shift)

    def _cut(
        self, source: int, photo: LabelledPhoto, pyramid: list[Pixels], view: Floats, shift: Floats
    ) -> _Strip:
        entry = self._entries[source]
        level = int(np.clip(-math.log2(abs(np.linalg.det(view))) / 2 + 0.3, 0, _LEVELS - 1))
        image = warped(
            pyramid[level], photo.size, view, shift, _SIZE, PADDING * (not entry.cut_out)
        )
        targets = StripTargets(_SIZE)
        targets.ignore(_around(_untraced(photo), view, shift))
        marks = [Mark(each, view @ centre + shift) for each, centre in _marks(photo)]
        known = [each for name, each in _MAPS.items() if name in entry.known_labels]
        for string in photo.strings:
            y = string.course @ view[1] + shift[1]
            if y.max() > -STRIP_HEIGHT and y.min() < 2 * STRIP_HEIGHT:
                is_plain = string.diameter >= _LEAST_PX
                targets.add(string.moved(view, shift), marks, known * is_plain)
        return _Strip(image, targets)


def _pyramid(photo: LabelledPhoto) -> list[Pixels]:
    levels = [open_photo(photo.path).bgr(*photo.size)]
    while len(levels) < _LEVELS:
        levels.append(resize(levels[-1], *(-(-side // 2) for side in levels[-1].shape[1::-1])))
    return levels


def _random_view(rng: np.random.Generator, pitch: float | None) -> Floats:
    """From disc diameters, along a string and across it, to the strip's pixels."""
    if rng.random() < _SEARCHING:
        across, stretch = math.exp(rng.uniform(*np.log((5, 64)))), 1.0
        angle = rng.normal(0, 0.14)
    else:
        across, angle = DIAMETER_PX * math.exp(rng.normal(0, 0.17)), rng.normal(0, 0.035)
        stretch = np.clip(PITCH_PX / DIAMETER_PX / (pitch or rng.uniform(0.35, 0.6)), *STRETCH)
    along = across * stretch * math.exp(rng.normal(0, 0.13))
    shear = np.array([[1, rng.normal(0, 0.1)], [0, 1]])
    return np.asarray(turn(angle) @ shear * (rng.choice([-1, 1], 2) * (along, across)))


def _random_place(rng: np.random.Generator, diameter_px: float) -> Floats:
    is_centred = diameter_px > 20 and rng.random() < 0.8
    aside = rng.normal(0, 3) if is_centred else rng.uniform(-22, 22)
    return np.array([rng.uniform(0.2, 0.8) * _SIZE[0], _SIZE[1] / 2 + aside])


def _coarser(rng: np.random.Generator, image: Pixels) -> Pixels:
    """As if it had been enlarged from fewer pixels."""
    small = resize(image, *(np.array(_SIZE) * rng.uniform(0.36, 0.9)).astype(int))
    return np.asarray(cv2.resize(small, _SIZE))


def _insulators(photo: LabelledPhoto) -> Floats:
    return photo.boxes[[name == INSULATOR for name in photo.labels]].astype(float)


@lru_cache(4096)
def _untraced(photo: LabelledPhoto) -> Floats:
    boxes = _insulators(photo)
    return boxes[~np.isin(range(len(boxes)), owners(photo.strings, boxes))]


def _marks(photo: LabelledPhoto) -> list[Mark]:
    centres = (photo.boxes[:, :2] + photo.boxes[:, 2:]) / 2
    return [Mark(_MAPS[x], at) for x, at in zip(photo.labels, centres, strict=True) if x in _MAPS]


def _around(boxes: Floats, view: Floats, shift: Floats) -> Floats:
    corners = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ view.T + shift
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def _nearest_point(string: StringLabel, point: Floats) -> Floats:
    line = string.centre_line()
    return np.asarray(line[lengths(line - point).argmin()])


def _distance(string: StringLabel, point: Floats) -> float:
    return math.dist(_nearest_point(string, point), point) / string.diameter
