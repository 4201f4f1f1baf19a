"""Painted strings as a detector learns them: at any angle and size, among steel, with boxes."""

import math
from collections.abc import Iterator

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.discs import BROKEN, INSULATOR, DiscState
from defect_perception.frame import Pixels
from defect_perception.training.data.augmentation import turn
from defect_perception.training.strings.labels import box_in_view
from defect_perception.training.strings.painting import (
    behind,
    paint_bars,
    paint_string,
    some_strings,
)

_DIAMETERS_PX = (5, 36)
_LEAST_DAMAGED_PX = 11
_AREA_PER_TRY = 150**2


def paint_objects(
    rng: np.random.Generator, image: Pixels, taken: Floats, step: int
) -> Iterator[tuple[str, list[float]]]:
    """Paints in place, clear of the `taken` boxes, and yields each new label and box."""
    size = np.array(image.shape[1::-1])
    for _ in range(math.ceil(size.prod() / _AREA_PER_TRY)):
        twins = some_strings(rng, step)
        length = len(twins[0].label.course) * twins[0].pitch
        diameter = math.exp(rng.uniform(*np.log(_DIAMETERS_PX)))
        view, centre = (
            turn(rng.uniform(0, 2 * math.pi)) * diameter,
            rng.uniform(0.15, 0.85, 2) * size,
        )
        reach = np.abs(view[:, 0]) * (length / 2 + 1) + 1.5 * diameter
        start, end = (np.clip(centre + way * reach, 0, size).astype(int) for way in (-1, 1))
        if ((taken[:, :2] < end) & (taken[:, 2:] > start)).all(axis=1).any():
            continue
        taken = np.vstack([taken, [*start, *end]])
        area = image[start[1] : end[1], start[0] : end[0]]
        among_steel = rng.random() < 0.5
        paint_bars(rng, area, int(rng.integers(6)) * among_steel, diameter)
        offsets = [np.zeros(2)]
        if rng.random() < 0.2:  # A double string has one box.
            apart = view @ (rng.normal(0, 0.3), rng.uniform(0.4, 0.9))
            offsets = [-apart, apart]
        strings = [
            paint_string(area, string, view, centre - start + offset)
            for string, offset in zip(twins, offsets, strict=False)
        ]
        covered = paint_bars(rng, area, int(rng.integers(4)) * among_steel, 0.7 * diameter)
        strings = [behind(string, covered).moved(np.eye(2), start) for string in strings]
        if box := box_in_view(strings, size.tolist()):
            yield INSULATOR, box
        for string in strings * (diameter >= _LEAST_DAMAGED_PX):
            for at, state in zip(string.course, string.states, strict=False):
                is_broken = state in (DiscState.MISSING, DiscState.CHIPPED)
                if is_broken and ((at > 0) & (at < size)).all():
                    yield BROKEN, [*(at - 0.45 * diameter), *(at + 0.45 * diameter)]
