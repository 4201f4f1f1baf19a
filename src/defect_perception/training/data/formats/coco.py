"""COCO: JSON files that each list photos, classes and annotations."""

import json
import re
from pathlib import Path
from typing import Any

from defect_perception.errors import InputError
from defect_perception.files import MOST_LABEL_MB, read_bytes
from defect_perception.training.data.formats.entries import (
    Entry,
    Problems,
    Shape,
    box_around,
    turned,
)
from defect_perception.training.data.formats.tree import Tree

_IS_COCO = re.compile(rb'"(images|annotations)"\s*:\s*\[')
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


def read_coco(tree: Tree, problems: Problems) -> list[Entry]:
    entries = []
    for path in tree.with_suffix(".json"):
        with problems.at(path):
            if _IS_COCO.search(data := read_bytes(path, MOST_LABEL_MB).replace(b"\0", b"")):
                entries += _read_file(path, data.decode("utf-8-sig"), tree, problems)
    return entries


def _read_file(path: Path, text: str, tree: Tree, problems: Problems) -> list[Entry]:
    coco = json.loads(text)
    if isinstance(coco, list):
        raise InputError("this is CreateML's format; save as COCO, Pascal VOC or YOLO")
    names = {str(category["id"]): category["name"] for category in coco["categories"]}
    entries: dict[str, Entry | None] = {}
    for image, line in zip(coco["images"], _lines_of("images", coco, text), strict=True):
        with problems.at(where := f"{path}, line {line}"):
            if (key := str(image["id"])) in entries:
                raise InputError(f"two images have the id {key}")
            entries[key] = None
            if (photo := tree.photo(image["file_name"], path)) is None:
                raise InputError(f"the photo {image['file_name']} is not in {tree.root}")
            size = float(image.get("width") or 0), float(image.get("height") or 0)
            entries[key] = Entry(photo, where, [], tree.split_of(path), size)

    lines = _lines_of("annotations", coco, text)
    for annotation, line in zip(coco["annotations"], lines, strict=True):
        with problems.at(where := f"{path}, line {line}, annotation {annotation.get('id', '')}"):
            image_id, category = str(annotation["image_id"]), str(annotation["category_id"])
            if image_id not in entries:
                raise InputError(f"no image has the id {image_id}")
            if category not in names:
                raise InputError(f"no category has the id {category}")
            if entry := entries[image_id]:
                entry.shapes.append(Shape(names[category], _box(annotation), where))
    return [entry for entry in entries.values() if entry]


def _box(annotation: dict[str, Any]) -> list[float]:
    outlines = annotation.get("segmentation")
    if not any(annotation.get("bbox") or ()) and outlines and isinstance(outlines, list):
        return box_around([value for outline in outlines for value in outline])
    if len(bbox := annotation["bbox"]) != 4:
        raise InputError(f"its bbox has {len(bbox)} numbers, not x, y, width and height")
    x, y, width, height = map(float, bbox)
    attributes = annotation.get("attributes")
    degrees = attributes.get("rotation", 0) if isinstance(attributes, dict) else 0
    return turned([x, y, x + width, y + height], float(degrees))


def _lines_of(key: str, coco: dict[str, Any], text: str) -> list[int]:
    """The line on which each item of a list begins, which the JSON parser does not tell."""
    decoder = json.JSONDecoder()
    for start in re.finditer(rf'"{key}"\s*:\s*\[', text):
        lines, counted, position, line = [], 0, start.end(), 1
        while text[(position := _next_item(text, position))] != "]":
            line += text.count("\n", counted, position)
            lines.append(line)
            counted, position = position, decoder.raw_decode(text, position)[1]
        if len(lines) == len(coco[key]):
            return lines
    raise InputError(f"it has no list of {key}")


def _next_item(text: str, position: int) -> int:
    gap = _BETWEEN_ITEMS.match(text, position)
    assert gap
    return gap.end()
