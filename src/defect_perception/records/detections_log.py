"""`detections.jsonl`: one line for every frame."""

import json
from pathlib import Path

from defect_perception.detections import Detections
from defect_perception.errors import InputError

DETECTIONS_FILE = "detections.jsonl"


def detections_line(source: str, detections: Detections) -> str:
    found = [
        {"label": label, "score": round(score, 4), "box": [round(edge, 1) for edge in box]}
        | details.fields()
        for (label, score, box), details in zip(
            detections.rows(), detections.all_details, strict=True
        )
    ]
    return json.dumps({"source": source, "detections": found}) + "\n"


def read_detections(path: Path) -> dict[str, list[tuple[str, float, list[float]]]]:
    try:
        lines = map(json.loads, filter(str.strip, path.read_text("utf-8-sig").splitlines()))
        return {
            line["source"]: [(d["label"], d["score"], d["box"]) for d in line["detections"]]
            for line in lines
        }
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read detections from {path}: {error!r}") from error
