"""Pastes real defects onto other strings, so that a defect is not known by its photo's look."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from defect_perception.frame import Pixels
from defect_perception.pictures import resize
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.formats.photo import LabelledPhoto

_SLENDER = 2.0  # A box this much longer than wide holds a string along its middle.
_MARGIN = 1.4  # A patch's size, in sizes of its defect.
_LEAST_PX, _MOST_PATCHES = 10, 2000


class Patch(NamedTuple):
    pixels: Pixels  # As on a hanging string.
    label: str | None  # None for a sound piece, without which the seam would be the defect.


def cut_patches(photos: Iterable[LabelledPhoto], components: Collection[str]) -> list[Patch]:
    """Each defect on a level or hanging string, and a sound piece of that string."""
    patches: list[Patch] = []
    for photo in photos:
        is_string = np.isin(photo.labels, list(components))
        image, defects = open_photo(photo.path).bgr(*photo.size), photo.boxes[~is_string]
        for box, label in zip(defects, np.array(photo.labels)[~is_string], strict=True):
            centre, size = _centre(box), (box[2:] - box[:2]) * _MARGIN
            for string in photo.boxes[is_string]:
                sides = string[2:] - string[:2]
                holds = ((string[:2] < centre) & (centre < string[2:])).all()
                if not holds or sides.max() < _SLENDER * sides.min() or size.min() < _LEAST_PX:
                    continue
                along = int(sides.argmax())
                opposite = centre.copy()
                opposite[along] = 2 * _centre(string)[along] - centre[along]
                for at, name in ((centre, str(label)), (opposite, None)):
                    if name or not _touches(np.hstack([at - size / 2, at + size / 2]), defects):
                        cut = cv2.getRectSubPix(image, size.astype(int).tolist(), at.tolist())
                        patches.append(Patch(cut if along else cv2.transpose(cut), name))
        if len(patches) > _MOST_PATCHES:
            break
    return patches


def pasted(
    rng: np.random.Generator,
    image: Pixels,
    photo: LabelledPhoto,
    patch: Patch,
    components: Sequence[str],
) -> tuple[Pixels, LabelledPhoto]:
    """`image` shows the photo at any scale. Both stay as they are where the patch has no room."""
    is_string = np.isin(photo.labels, components)
    if not is_string.any():
        return image, photo
    string = rng.choice(photo.boxes[is_string])
    sides = string[2:] - string[:2]
    along, centre = int(sides.argmax()), _centre(string)
    # A slanting string is sure to cross only the centre of its box.
    if sides.max() > 2 * _SLENDER * sides.min():
        centre[along] += sides[along] * rng.uniform(-0.35, 0.35)
    pixels = patch.pixels if along else cv2.transpose(patch.pixels)
    width = min(sides.min() * rng.uniform(0.35, 0.8), np.hypot(*sides) * rng.uniform(0.07, 0.14))
    scale = image.shape[1] / photo.size[0]
    size = np.multiply(pixels.shape[1::-1], scale * width * _MARGIN / max(pixels.shape[:2]))
    (w, h), (x, y) = size.astype(int), (centre * scale - size / 2).astype(int)
    area = np.array([x, y, x + w, y + h]) / scale
    is_inside = min(x, y) >= 0 and x + w <= image.shape[1] and y + h <= image.shape[0]
    if not is_inside or min(w, h) < _LEAST_PX or _touches(area, photo.boxes[~is_string]):
        return image, photo

    image = image.copy()
    under, over = image[y : y + h, x : x + w], resize(pixels, w, h).astype(np.float32)
    across, down = np.meshgrid(np.linspace(-1, 1, w), np.linspace(-1, 1, h))
    cover = ((1 - (across**4 + down**4) ** 0.25) * rng.uniform(3, 6)).clip(0, 1)[..., None]
    rim = cover[..., 0] < 1
    over += (np.median(under[rim], axis=0) - np.median(over[rim], axis=0)) * rng.uniform(0, 1)
    under[:] = (cover * over + (1 - cover) * under).clip(0, 255)
    if patch.label is None:
        return image, photo
    half = (area[2:] - area[:2]) / _MARGIN / 2
    box = np.hstack([_centre(area) - half, _centre(area) + half])
    boxes = np.vstack([photo.boxes, box], dtype=np.float32)
    return image, replace(photo, boxes=boxes, labels=(*photo.labels, patch.label))


def _centre(box: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.asarray((box[:2] + box[2:]) / 2, np.float64)


def _touches(box: NDArray[np.floating], others: NDArray[np.float32]) -> bool:
    return bool(((others[:, :2] < box[2:]) & (others[:, 2:] > box[:2])).all(axis=1).any())
