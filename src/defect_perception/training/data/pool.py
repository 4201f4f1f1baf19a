"""Picks training photos, and keeps them decoded."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from defect_perception.errors import InputError
from defect_perception.training.data.formats.photo import LabelledPhoto

Decoded = TypeVar("Decoded")
_FIRST_SIZE, _SIZE, _EARLY_EXAMPLES = 32, 320, 20


class PhotoPool(Generic[Decoded]):
    """Decoding costs far more than a crop. So crops come from a pool of decoded photos, which
    fills during the first steps and then moves through a large set.
    """

    def __init__(
        self,
        photos: Sequence[LabelledPhoto],
        decode: Callable[[LabelledPhoto], Decoded],
        new_per_step: float,
    ) -> None:
        self.photos = _rare_labels_first(photos)
        self._decode = lru_cache(_SIZE * 3 // 2)(decode)
        self._new_per_step = new_per_step

    def pick(self, rng: np.random.Generator, step: int, rank: int) -> tuple[LabelledPhoto, Decoded]:
        count, end = len(self.photos), _FIRST_SIZE + int(step * self._new_per_step)
        if count <= _SIZE:
            end = min(end, count)
        photo = self.photos[(rank * _SIZE + rng.integers(max(0, end - _SIZE), end)) % count]
        try:
            return photo, self._decode(photo)
        except InputError as error:
            raise InputError(f"{photo.path}: {error}") from error


def _rare_labels_first(photos: Sequence[LabelledPhoto]) -> list[LabelledPhoto]:
    """Shuffled, but for a few photos of each label, which even a short run must see."""
    seen: Counter[str] = Counter()
    first, rest = [], []
    for index in np.random.default_rng(0).permutation(len(photos)):
        labels = set(photos[index].labels)
        if any(seen[label] < _EARLY_EXAMPLES for label in labels):
            first.append(photos[index])
        else:
            rest.append(photos[index])
        seen.update(labels)
    return first + rest
