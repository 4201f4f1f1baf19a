"""The frames of reviewed alerts as a COCO set. A rejected alert's frame has no box there."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from defect_perception.errors import RecordError
from defect_perception.pictures import CompressedPicture, as_jpeg
from defect_perception.records.database import Record
from defect_perception.reports.findings import CONFIRMED, REJECTED, reviewed

_QUALITY = 95


def export_reviewed(records: Sequence[Record], out: Path) -> tuple[Counter[str], Counter[str]]:
    """Returns the labels of the confirmed defects, and of the false alarms."""
    if out.exists() and any(out.iterdir()):
        raise RecordError(f"{out} is not empty; choose another folder")
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    labels: list[str] = []
    counts: dict[str, Counter[str]] = {CONFIRMED: Counter(), REJECTED: Counter()}
    for record in records:
        components = record.one_about("model")["card"]["components"]
        for feature in reviewed(record.features(), record.decisions()):
            about = feature["properties"]
            if "review" not in about or not (sample := record.sample(feature["id"])):
                continue
            picture, own = CompressedPicture(sample.jpeg, upright=False), sample.objects[0][1]
            others = [box for label, box in sample.objects[1:] if label not in components]
            if not (window := _without(others, own, picture.size, about["review"] == CONFIRMED)):
                continue
            x1, y1, x2, y2 = window
            name, number = f"{len(images):06}-{feature['id']}.jpg", len(images) + 1
            out.mkdir(parents=True, exist_ok=True)
            pixels = picture.bgr(*picture.size)[y1:y2, x1:x2]
            (out / name).write_bytes(as_jpeg(pixels, _QUALITY))
            images.append({"id": number, "file_name": name, "width": x2 - x1, "height": y2 - y1})
            counts[about["review"]][about["label"]] += 1
            if about["review"] == CONFIRMED:
                labels += [about["label"]] * (about["label"] not in labels)
                box = [own[0] - x1, own[1] - y1, own[2] - own[0], own[3] - own[1]]
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": number,
                        "category_id": labels.index(about["label"]) + 1,
                        "bbox": np.round(box, 1).tolist(),
                        "area": round(box[2] * box[3], 1),
                        "iscrowd": 0,
                    }
                )
    if not images:
        raise RecordError("no reviewed alert has a frame: run `review` first (format 1 keeps none)")
    categories = [{"id": index, "name": name} for index, name in enumerate(labels, start=1)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (out / "annotations.json").write_text(json.dumps(coco))
    return counts[CONFIRMED], counts[REJECTED]


def _without(
    others: Sequence[Sequence[float]], own: Sequence[float], size: tuple[int, int], is_true: bool
) -> Sequence[int] | None:
    """The part of a frame that keeps one box and loses the others, on which nobody has ruled.

    A box that overlaps a true one is mostly that defect again. Over a false one it may be a real
    defect, which must not be taught as background.
    """
    window: Sequence[int] = (0, 0, *size)
    for x1, y1, x2, y2 in others:
        left, top, right, bottom = window
        if x2 <= left or x1 >= right or y2 <= top or y1 >= bottom:
            continue
        cuts = [
            (math.ceil(x2), top, right, bottom) if x2 <= own[0] else None,
            (left, math.ceil(y2), right, bottom) if y2 <= own[1] else None,
            (left, top, int(x1), bottom) if x1 >= own[2] else None,
            (left, top, right, int(y1)) if y1 >= own[3] else None,
        ]
        if not (any(cuts) or is_true):
            return None
        window = max(
            filter(None, cuts), key=lambda c: (c[2] - c[0]) * (c[3] - c[1]), default=window
        )
    return window
