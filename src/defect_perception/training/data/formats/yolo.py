"""YOLO: a text file for each photo, whose class numbers another file names."""

import re
from pathlib import Path
from typing import Any

import yaml

from defect_perception.errors import InputError
from defect_perception.files import MOST_LABEL_MB, read_bytes
from defect_perception.training.data.formats.entries import (
    Entry,
    Problems,
    Shape,
    box_around,
    read_lines,
)
from defect_perception.training.data.formats.tree import Tree

_NAME_LISTS = ("classes.txt", "labels.txt")
_BEGINS_AS_LABELS = re.compile(rb"\W*\d+( +[01]?\.\d+){4}")
_SLACK = 0.5  # A box may reach past the edge by this share. Beyond, its numbers must be pixels.


def read_yolo(tree: Tree, problems: Problems) -> list[Entry]:
    descriptions = _descriptions(tree, problems)
    splits = _listed_splits(tree, descriptions, problems)
    name_lists = _name_lists(tree, descriptions, problems)
    entries = []
    for path in tree.with_suffix(".txt"):
        if path.name.lower() in _NAME_LISTS or "ImageSets" in path.parts:
            continue
        with problems.at(path):
            if (photo := tree.photo(path.stem, path)) is None:
                if _BEGINS_AS_LABELS.match(read_bytes(path, MOST_LABEL_MB)):
                    raise InputError(f"its photo is not in {tree.root}")
                continue
            entries.append(entry := Entry(photo, str(path), is_relative=True))
            entry.split = splits.pop(photo, None) or tree.split_of(path.parent)
            for number, line in enumerate(read_lines(path), start=1):
                if line and not line.startswith("#"):
                    names = _names_for(path, name_lists)
                    with problems.at(where := f"{path}, line {number}"):
                        entry.shapes.append(Shape(*_object(line, names), where))
    return entries + [Entry(photo, str(photo), [], split) for photo, split in splits.items()]


def _object(line: str, names: dict[int, str]) -> tuple[str, list[float]]:
    try:
        index, *numbers = map(float, line.split())
    except ValueError as error:
        raise InputError(f"'{line[:60]}' is not numbers with decimal points and spaces") from error
    if index not in names:
        raise InputError(f"class {index:g} has no name; the classes are 0 to {max(names)}")
    if len(numbers) < 4:
        raise InputError("it needs a class, then centre x, centre y, width and height")
    if not all(-_SLACK <= value <= 1 + _SLACK for value in numbers[: len(numbers) // 2 * 2]):
        raise InputError("YOLO's coordinates are shares of the photo's sides, from 0 to 1")
    if len(numbers) > 5:  # A fifth is a score or a track's id.
        return names[int(index)], box_around(numbers)
    x, y, width, height = numbers[:4]
    return names[int(index)], [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _descriptions(tree: Tree, problems: Problems) -> dict[Path, dict[str, Any]]:
    """data.yaml, under any name. Every value stays text: a class may be called no or 010."""
    found = {}
    for path in tree.with_suffix(".yaml", ".yml"):
        with problems.at(path):
            if b"names" not in (data := read_bytes(path, MOST_LABEL_MB)).replace(b"\0", b""):
                continue
            try:
                fields = yaml.load(data, yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise InputError(" ".join(str(error).split())) from error
            if isinstance(fields, dict) and "names" in fields:
                if "kpt_shape" in fields:
                    raise InputError("these labels are key points; export boxes or polygons")
                found[path] = fields
    return found


def _name_lists(
    tree: Tree, descriptions: dict[Path, dict[str, Any]], problems: Problems
) -> dict[Path, dict[int, str]]:
    lists = {}
    for path in tree.with_suffix(".txt", ".names", ".labels"):
        if path.suffix.lower() != ".txt" or path.name.lower() in _NAME_LISTS:
            with problems.at(path):
                lists[path] = {i: name for i, name in enumerate(read_lines(path)) if name}
    for path, fields in descriptions.items():
        with problems.at(path):
            names = fields["names"]
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            lists[path] = {int(index): name for index, name in pairs}
    return {path: names for path, names in lists.items() if names}


def _names_for(labels: Path, name_lists: dict[Path, dict[int, str]]) -> dict[int, str]:
    """LabelImg numbers the classes anew in each folder, so the nearest list counts."""
    for folder in labels.parents:
        own = [path for path in name_lists if path.parent == folder]
        if near := own or [path for path in name_lists if folder in path.parents]:
            first, *others = near
            if other := next((p for p in others if name_lists[p] != name_lists[first]), None):
                raise InputError(f"{first} and {other} name the classes differently")
            return name_lists[first]
    raise InputError(
        "nothing names its classes: it needs a valid data.yaml with `names`, "
        "or a classes.txt with one name on each line"
    )


def _listed_splits(
    tree: Tree, descriptions: dict[Path, dict[str, Any]], problems: Problems
) -> dict[Path, str]:
    """Where data.yaml names a list of photos, or a folder whose name does not tell its split."""
    splits: dict[Path, str] = {}
    for path, fields in descriptions.items():
        for split in ("test", "val", "train"):  # People often give one folder for all three.
            places = fields.get(split) or []
            for place in places if isinstance(places, list) else [places]:
                with problems.at(path):
                    splits |= dict.fromkeys(_photos_at(path.parent / place, tree), split)
    return splits


def _photos_at(place: Path, tree: Tree) -> list[Path]:
    if place.is_file() and tree.root in place.parents:
        return [photo for name in read_lines(place) if (photo := tree.photo(name, place))]
    return [photo for photo in tree.photos if place in photo.parents]
