"""COCO metrics for each label."""

from collections.abc import Iterable, Sequence
from typing import Any

from faster_coco_eval import COCO, COCOeval_faster

from defect_perception.detections import Detections
from defect_perception.discs import INSULATOR
from defect_perception.errors import InputError
from defect_perception.inference.depth import DepthEstimator
from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import (
    LabelScore,
    SetScore,
    load_depth_model,
    load_reader,
)
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.reader.reader import StringReader
from defect_perception.inference.zoom.zoom import Zoom
from defect_perception.settings import Settings
from defect_perception.sources.photos import open_photo
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.recipe import Recipe

SCORE_FLOOR = 0.001

Row = tuple[str, float, list[float]]


def depth_for(recipe: Recipe) -> DepthEstimator | None:
    """On one thread of the CPU, so that it also works in a forked loader."""
    if not recipe.depth_model:
        return None
    model = load_depth_model(recipe.depth_model)
    return DepthEstimator(model, OnnxRuntimeBackend(model.graph, threads=1))


def with_zoom(detector: Detector) -> Zoom:
    """As it will run under default settings."""
    if INSULATOR not in detector.model.card.labels:
        return Zoom(detector)
    reader = load_reader(Settings().reader)
    return Zoom(detector, StringReader(reader, OnnxRuntimeBackend(reader.graph)))


def detect_all(finder: Detector | Zoom, photos: Iterable[LabelledPhoto]) -> list[Detections]:
    found = []
    for photo in photos:
        try:
            found.append(finder.detect(open_photo(photo.path), SCORE_FLOOR))
        except InputError as error:
            raise InputError(f"{photo.path}: {error}") from error
    return found


def score(photos: Sequence[LabelledPhoto], found: Sequence[Sequence[Row]]) -> SetScore:
    """Scores the labels that the photos have boxes for; a set says nothing about the others."""
    names = sorted({label for photo in photos for label in photo.labels})
    if not names:
        raise InputError("the photos have no labelled objects to score against")
    truth = [
        [(label, 1.0, box) for label, box in zip(photo.labels, photo.boxes.tolist(), strict=True)]
        for photo in photos
    ]
    evaluation = COCOeval_faster(
        _as_coco(truth, names), _as_coco(found, names), "bbox", print_function=lambda *_: None
    )
    evaluation.evaluate()
    evaluation.accumulate()
    # [IoU threshold, label], for objects of all sizes and 100 boxes a photo
    precision = evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=1)
    of_small = evaluation.eval["precision"][:, :, :, 1, -1]  # -1 for a label that has none.
    return SetScore(
        ap_small=round(of_small[of_small >= 0].mean(), 4) if of_small.max() >= 0 else None,
        photos=len(photos),
        map50=round(precision[0].mean(), 4),
        map50_95=round(precision.mean(), 4),
        labels={
            name: LabelScore(
                objects=sum(photo.labels.count(name) for photo in photos),
                ap50=round(precision[0, index], 4),
                ap50_95=round(precision[:, index].mean(), 4),
            )
            for index, name in enumerate(names)
        },
    )


def _as_coco(photos: Sequence[Sequence[Row]], names: list[str]) -> COCO:
    annotations: list[dict[str, Any]] = []
    for photo, rows in enumerate(photos):
        for label, confidence, (x1, y1, x2, y2) in rows:
            if label in names:
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": photo,
                        "category_id": names.index(label),
                        "bbox": [x1, y1, x2 - x1, y2 - y1],
                        "area": (x2 - x1) * (y2 - y1),
                        "score": confidence,
                        "iscrowd": 0,
                    }
                )
    return COCO(
        {
            "images": [{"id": photo} for photo in range(len(photos))],
            "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
            "annotations": annotations,
        }
    )
