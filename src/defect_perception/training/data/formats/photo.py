"""A photo with its objects, checked, in the pixels of the upright image."""

import math
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from defect_perception.errors import InputError
from defect_perception.pictures import CompressedPicture
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.formats.entries import Entry, Problems
from defect_perception.training.strings.labels import StringLabel

_ASPECT_TOLERANCE = 0.02
_MOST_OBJECTS, _LONGEST_NAME = 10_000, 200


@dataclass(frozen=True, eq=False)
class LabelledPhoto:
    path: Path
    boxes: NDArray[np.float32]  # [N, 4]: x1, y1, x2, y2 in pixels
    labels: tuple[str, ...]
    size: tuple[int, int]
    strings: tuple[StringLabel, ...] = ()


def checked(entry: Entry, problems: Problems) -> LabelledPhoto:
    if len(entry.shapes) > _MOST_OBJECTS:
        raise InputError(f"it has over {_MOST_OBJECTS} objects")
    try:
        picture = open_photo(entry.photo)
        picture.header.verify()
    except (InputError, OSError, SyntaxError) as error:
        raise InputError(f"{entry.photo.name}: {error}") from error
    boxes = np.array([shape.box for shape in entry.shapes], float).reshape(-1, 4)
    if entry.shapes:
        boxes = _as_shares(boxes, entry, picture) * (picture.size * 2)
    inside = boxes.clip(0, picture.size * 2)
    given = ("" if shape.name is None else str(shape.name) for shape in entry.shapes)
    names = [unicodedata.normalize("NFC", name).strip() for name in given]
    for shape, name, box, cut in zip(entry.shapes, names, boxes, inside, strict=True):
        with problems.at(shape.where):
            if not 0 < len(name) <= _LONGEST_NAME:
                raise InputError(f"a class needs a name of 1 to {_LONGEST_NAME} letters")
            if any(unicodedata.category(letter) == "Cc" for letter in name):
                raise InputError(f"the class name {name!r} holds a control character")
            if not (np.isfinite(box).all() and (box[2:] > box[:2]).all()):
                raise InputError("the box needs a width and a height above 0")
            if not (cut[2:] > cut[:2]).all():
                raise InputError("the box is outside the photo of {}x{}".format(*picture.size))
    return LabelledPhoto(entry.photo, inside.astype(np.float32), tuple(names), picture.size)


def _as_shares(
    boxes: NDArray[np.float64], entry: Entry, picture: CompressedPicture
) -> NDArray[np.float64]:
    """The size that a tool stored tells whether it heeded EXIF, or the photo was scaled since."""
    if entry.is_relative:
        return boxes
    size = entry.size if entry.size and min(entry.size) > 0 else picture.size
    shares = boxes / (*size, *size)
    if _is_alike(size, picture.size):
        return shares
    if picture.is_transposed and _is_alike(size[::-1], picture.size):
        shares = shares[:, [1, 0, 3, 2]]
        is_mirrored = np.array([picture.flip in (1, -1), picture.flip in (0, -1)] * 2)
        return np.where(is_mirrored, 1 - shares[:, [2, 3, 0, 1]], shares)
    raise InputError(
        "its labels are for {:g}x{:g}, but the photo is {}x{}: ".format(*size, *picture.size)
        + "it was cropped or turned after labelling"
    )


def _is_alike(size: tuple[float, ...], other: tuple[float, ...]) -> bool:
    return math.isclose(size[0] / size[1], other[0] / other[1], rel_tol=_ASPECT_TOLERANCE)
