"""`evaluate`. It imports on first need, as the aircraft has no torch."""

from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import note, print_scores, progress_bar
from defect_perception.cli.options import INFERENCE_SETTINGS, with_settings
from defect_perception.errors import InputError
from defect_perception.inference.model_store import load_model
from defect_perception.inference.models import Models
from defect_perception.records.detections_log import read_detections
from defect_perception.settings import Settings


@with_settings(Settings, only=INFERENCE_SETTINGS)
def evaluate(
    settings: Settings,
    data: Annotated[Path, typer.Option(help="A COCO, Pascal VOC or YOLO folder.")],
    split: Annotated[
        str | None, typer.Option(help="The part to score.", show_default="val, test or all")
    ] = None,
    detections: Annotated[
        Path | None, typer.Option(help="Score this detections.jsonl instead of running the model.")
    ] = None,
) -> None:
    """Score a model with COCO's metrics, for each label."""
    from defect_perception.training.data.formats.folder import read_dataset
    from defect_perception.training.evaluation import detect_all, score

    card = load_model(settings.model).card
    dataset = read_dataset(data).renamed(card.renames)
    photos = dataset.split(split) if split else dataset.scored or dataset.split("train")
    if unknown := {label for photo in photos for label in photo.labels} - set(card.labels):
        note(f"the model has no label {', '.join(sorted(unknown))}, which therefore scores 0")
    if detections:
        logged = read_detections(detections)
        # A source is a path within the folder that was inspected, so the longest tail is meant.
        tails = (
            [Path(*p.path.parts[i:]).as_posix() for i in range(len(p.path.parts))] for p in photos
        )
        by_name = {Path(source).name: source for source in logged}
        names = [next((t for t in own if t in logged), by_name.get(own[-1], "")) for own in tails]
        if missing := [p.path.name for p, name in zip(photos, names, strict=True) if not name]:
            raise InputError(f"{detections} lacks {len(missing)} photos, such as {missing[0]}")
        found = [logged[name] for name in names]
    else:
        models = Models(settings, note)
        with progress_bar() as bar:
            tracked = bar.track(photos, description="Detecting")
            found = [each.rows() for each in detect_all(models.zoom or models.main, tracked)]
    print_scores({f"{len(photos)} photos": score(photos, found)}, card.thresholds)
