"""Reads labelled photos from COCO, Pascal VOC and YOLO folders."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image

from defect_perception.errors import InputError

_HOLDOUT_RUN = 5
_HOLDOUT_EVERY = 10

_Object = tuple[str, list[float]]
_Entries = list[tuple[Path, list[_Object]]]


@dataclass(frozen=True, eq=False)
class LabelledPhoto:
    path: Path
    boxes: NDArray[np.float32]  # [N, 4]: x1, y1, x2, y2 in pixels
    labels: tuple[str, ...]


def read_split(folder: Path, split: str, renames: Mapping[str, str]) -> list[LabelledPhoto]:
    """The photos of one split, in order of name, with the set's class names replaced by ours."""
    reader = _reader_of(folder, split)
    if reader is None:
        raise InputError(
            f"{folder} has no '{split}' split: expected {split}.json (COCO), data.yaml (YOLO) "
            f"or ImageSets/Main/{split}.txt (Pascal VOC)"
        )
    photos = [_labelled(path, objects, renames) for path, objects in reader(folder, split)]
    if not photos:
        raise InputError(f"the '{split}' split of {folder} has no photos")
    return sorted(photos, key=lambda photo: photo.path)


def has_split(folder: Path, split: str) -> bool:
    return _reader_of(folder, split) is not None


def split_holdout(photos: list[LabelledPhoto]) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    """A tenth is kept out of training for choosing thresholds.

    It is taken in runs, because photos with neighbouring names often show the same string.
    """
    held = [i // _HOLDOUT_RUN % _HOLDOUT_EVERY == 1 for i in range(len(photos))]
    return (
        [photo for photo, out in zip(photos, held, strict=True) if not out],
        [photo for photo, out in zip(photos, held, strict=True) if out],
    )


def _reader_of(folder: Path, split: str) -> Callable[[Path, str], _Entries] | None:
    if (folder / f"{split}.json").is_file():
        return _read_coco
    if (folder / "data.yaml").is_file():
        return _read_yolo
    if (folder / "ImageSets/Main" / f"{split}.txt").is_file():
        return _read_voc_split
    if split == "train" and any(folder.glob("*.xml")):
        return _read_voc_beside_photos
    return None


def _labelled(path: Path, objects: list[_Object], renames: Mapping[str, str]) -> LabelledPhoto:
    if not path.is_file():
        raise InputError(f"{path} is labelled but does not exist")
    boxes = np.array([box for _, box in objects], np.float32).reshape(-1, 4)
    if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= boxes[:, :2]).all()):
        raise InputError(f"a box of {path} is not a number, or has a negative size")
    names = [unicodedata.normalize("NFC", str(name)).strip() for name, _ in objects]
    return LabelledPhoto(path, boxes, tuple(renames.get(name, name) for name in names))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"cannot read {path}: it lacks {error}") from error
    except (OSError, ValueError, TypeError, ElementTree.ParseError, yaml.YAMLError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _read_coco(folder: Path, split: str) -> _Entries:
    path = folder / f"{split}.json"
    with _reading(path):
        coco = json.loads(path.read_bytes())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        objects = defaultdict(list)
        for entry in coco["annotations"]:
            x, y, width, height = map(float, entry["bbox"])
            box = [x, y, x + width, y + height]
            objects[entry["image_id"]].append((names[entry["category_id"]], box))
        return [(folder / each["file_name"], objects[each["id"]]) for each in coco["images"]]


def _read_voc_split(folder: Path, split: str) -> _Entries:
    listing = folder / "ImageSets/Main" / f"{split}.txt"
    with _reading(listing):
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    return [
        (folder / "JPEGImages" / f"{stem}.jpg", _read_voc(folder / "Annotations" / f"{stem}.xml"))
        for stem in filter(None, map(str.strip, lines))
    ]


def _read_voc_beside_photos(folder: Path, _split: str) -> _Entries:
    return [(path.with_suffix(".jpg"), _read_voc(path)) for path in folder.glob("*.xml")]


def _read_voc(path: Path) -> list[_Object]:
    corners = ("xmin", "ymin", "xmax", "ymax")
    with _reading(path):
        return [
            (
                entry.findtext("name", "").strip(),
                [float(entry.findtext(f"bndbox/{corner}", "")) for corner in corners],
            )
            for entry in ElementTree.parse(path).findall("object")
        ]


def _read_yolo(folder: Path, split: str) -> _Entries:
    with _reading(folder / "data.yaml"):
        description = yaml.safe_load((folder / "data.yaml").read_bytes())
        listed = description["names"]
        names = listed if isinstance(listed, dict) else dict(enumerate(listed))
        paths = list((folder / description[split]).iterdir())
    return [(path, _read_yolo_labels(path, names)) for path in paths]


def _read_yolo_labels(photo: Path, names: Mapping[int, str]) -> list[_Object]:
    path = photo.parent.parent / "labels" / f"{photo.stem}.txt"
    if not path.is_file():  # YOLO's way to say that a photo shows no object
        return []
    with _reading(photo), Image.open(photo) as image:
        size = np.tile(image.size, 2)
    objects = []
    with _reading(path):
        for line in filter(str.strip, path.read_text(encoding="utf-8-sig").splitlines()):
            index, x, y, width, height = map(float, line.split())
            box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) * size
            objects.append((names[int(index)], box.tolist()))
    return objects
