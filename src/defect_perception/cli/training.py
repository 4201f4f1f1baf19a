"""`train`, `export` and `evaluate`. They import on first need, as the aircraft has no torch."""

import logging
import warnings
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import note, print_table, progress_bar, results
from defect_perception.cli.options import INFERENCE_SETTINGS, with_settings
from defect_perception.errors import InputError
from defect_perception.inference.model_store import SetScore, load_model
from defect_perception.inspection.pipeline import open_detector
from defect_perception.records.detections_log import read_detections
from defect_perception.settings import Settings


def train(
    recipe: Annotated[
        Path, typer.Option(help="A recipe, such as config/recipes/mobile-yolo.yaml.")
    ],
    data: Annotated[Path, typer.Option(help="The folder that holds the recipe's sets.")],
    minutes: Annotated[float, typer.Option(min=0.01, help="The time for the whole run.")],
    out: Annotated[Path, typer.Option(help="The run's folder. An unfinished run resumes.")],
    start: Annotated[
        Path | None, typer.Option(help="Another run, whose weights to begin from.")
    ] = None,
) -> None:
    """Train a detector for a set time."""
    from defect_perception.training.recipe import read_recipe
    from defect_perception.training.trainer import Trainer

    trainer = Trainer(read_recipe(recipe), data, out, start)
    if trainer.state.step:
        note(f"resuming at step {trainer.state.step}, {trainer.state.seconds / 60:.1f} minutes in")
    with progress_bar() as bar:
        task = bar.add_task("Training", total=round(60 * minutes))
        try:
            for step, seconds, loss in trainer.train(60 * minutes):
                bar.update(
                    task, completed=round(seconds), description=f"step {step}, loss {loss:.2f}"
                )
        except KeyboardInterrupt:
            trainer.save()
            note("stopped; the same command resumes")
            raise
    results.print(
        f"{trainer.state.step} steps done; next: defect-perception export {out} --out MODEL"
    )


def export(
    run: Annotated[Path, typer.Argument(help="The folder of a training run.")],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
) -> None:
    """Turn a training run into a model folder, with its thresholds and scores."""
    from defect_perception.training.export import export_model

    # The exporter talks a great deal about its own internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        card = export_model(run, out)
    for photos, score in card.scores.items():
        results.print(photos)
        _print_score(score)
    results.print(f"wrote {out}, with the thresholds {card.thresholds}")


@with_settings(Settings, only=INFERENCE_SETTINGS)
def evaluate(
    settings: Settings,
    data: Annotated[Path, typer.Option(help="A COCO, Pascal VOC or YOLO folder.")],
    split: Annotated[str, typer.Option(help="The part of it to score.")] = "val",
    detections: Annotated[
        Path | None, typer.Option(help="Score this detections.jsonl instead of running the model.")
    ] = None,
) -> None:
    """Score a model with COCO's metrics, for each label."""
    from defect_perception.training.datasets import read_split
    from defect_perception.training.evaluation import detect_all, score

    card = load_model(settings.model).card
    photos = read_split(data, split, card.renames)
    if unknown := {label for photo in photos for label in photo.labels} - set(card.labels):
        note(f"the model has no label {', '.join(sorted(unknown))}, which therefore scores 0")
    if detections:
        logged = {Path(source).name: rows for source, rows in read_detections(detections).items()}
        if missing := [photo.path.name for photo in photos if photo.path.name not in logged]:
            raise InputError(f"{detections} lacks {len(missing)} photos, such as {missing[0]}")
        found = [logged[photo.path.name] for photo in photos]
    else:
        detector = open_detector(settings, note)
        with progress_bar() as bar:
            tracked = bar.track(photos, description="Detecting")
            found = [each.rows() for each in detect_all(detector, tracked)]
    _print_score(score(photos, found))


def _print_score(score: SetScore) -> None:
    rows = [(name, each.objects, each.ap50, each.ap50_95) for name, each in score.labels.items()]
    rows.append(("mean", sum(row[1] for row in rows), score.map50, score.map50_95))
    print_table(("label", "objects", "AP50", "AP50-95"), rows)
