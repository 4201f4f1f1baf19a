"""What each paper's parts are worth. docs/results.md gives the method."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import print_table, progress_bar
from defect_perception.inference.model_store import Suppression
from defect_perception.inference.models import Models
from defect_perception.memory import keep_freed_memory
from defect_perception.resources import share_folder
from defect_perception.settings import Settings
from defect_perception.training.checkpoint import Checkpoint
from defect_perception.training.data.sets import load_sets
from defect_perception.training.distributed import DistributedContext
from defect_perception.training.evaluation import detect_all, score, with_zoom
from defect_perception.training.recipe import read_recipe
from defect_perception.training.run import open_trainer
from defect_perception.training.trained_detector import TrainedDetector
from defect_perception.training.weights import Weights

RECIPE = share_folder() / "config/recipes/mobile-yolo-taught.yaml"
app = typer.Typer(add_completion=False)


@app.command()
def students(
    data: Path,
    teacher: Annotated[Path, typer.Argument(help="A run of config/recipes/dense-yolo.yaml.")],
    steps: int = 800,
    temperature: Annotated[list[float], typer.Option()] = (1.0, 4.0, 40.0),
    keep: Annotated[Path | None, typer.Option(help="Save each student's run in here.")] = None,
):
    """Students with and without the teacher, from ImageNet's weights."""
    recipe, taught_by = read_recipe(RECIPE), Weights.load(str(teacher))
    sets, trainers = load_sets(recipe, data), {}
    for value in (None, *temperature):
        own = recipe.model_copy(update={"temperature": value or 1.0})
        name = f"T = {value:g}" if value else "no teacher"
        trainers[name] = open_trainer(
            own, data, sets, DistributedContext(), teacher=value and taught_by
        )

    taught = [trainer.task for trainer in trainers.values()][1:]
    teach = lru_cache(1)(taught[0].teach)  # The teacher costs more than all its students.
    for task in taught:
        task.teach = teach
    compare(train_in_step(trainers, steps, keep) | {"the teacher": Checkpoint.load(teacher)}, sets)


@app.command()
def switches(
    data: Path,
    recipe: Path,
    off: Annotated[list[str], typer.Option(help="An option of the architecture.")],
    steps: int = 800,
    keep: Annotated[Path | None, typer.Option(help="Save both runs in here.")] = None,
):
    """A recipe and its twin with some switches off, both from mobile-yolo's backbone."""
    whole, start = read_recipe(recipe), Weights.load("mobile-yolo")
    changes = {"options": whole.options | dict.fromkeys(off, False)}
    twin = whole.model_copy(update=changes | ({"depth_model": ""} if "depth" in off else {}))
    sets, recipes = load_sets(whole, data), {"all on": whole, f"without {', '.join(off)}": twin}
    trainers = {
        name: open_trainer(r, data, sets, DistributedContext(), start=start)
        for name, r in recipes.items()
    }
    compare(train_in_step(trainers, steps, keep), sets)


def train_in_step(trainers, steps, keep):
    """Each sees the very same batches."""
    first = next(iter(trainers.values())).task
    with progress_bar() as bar:
        for step in bar.track(range(steps)):
            batch = first.batch(step)
            for trainer in trainers.values():
                started = time.monotonic()
                trainer.step(batch, step / steps)
                trainer.state.seconds += time.monotonic() - started
    runs = {name: trainer.checkpoint() for name, trainer in trainers.items()}
    for index, checkpoint in enumerate(runs.values() if keep else ()):
        (keep / str(index)).mkdir(parents=True, exist_ok=True)
        checkpoint.save(keep / str(index))
    return runs


def compare(runs, sets):
    scored, rows = [each for each in sets if each.parts.val], []
    for name, checkpoint in runs.items():
        detector = TrainedDetector(checkpoint, sets).in_torch()
        held_out = [map50(detector, each.parts.held_out, zoom=False) for each in scored]
        val = [map50(detector, each.parts.val, zoom=False) for each in scored]
        rows.append((name, sum(held_out) / len(held_out), *val))
    print_table(("mAP50", "held out, mean", *(f"{each.name} val" for each in scored)), rows)


@app.command()
def nms(data: Path, model: str = "mobile-yolo"):
    """EIoU-NMS against plain NMS, on one model's boxes."""
    detector = Models(Settings(model=model), print).main
    sets = [each for each in load_sets(read_recipe(RECIPE), data) if each.parts.val]
    kinds = {"EIoU-NMS, as shipped": detector.model.card.suppression}
    for threshold in (0.35, 0.5, 0.7):
        plain = Suppression(threshold=threshold, distance_weight=0, shape_weight=0)
        kinds[f"plain NMS at {threshold}"] = plain
    rows = []
    for name, suppression in kinds.items():
        detector.model.card.suppression = suppression
        rows.append((name, *(map50(detector, each.parts.val) for each in sets)))
    print_table(("mAP50", *(f"{each.name} val" for each in sets)), rows)


def map50(detector, photos, zoom=True):
    return score(
        photos,
        [found.rows() for found in detect_all(with_zoom(detector) if zoom else detector, photos)],
    ).map50


if __name__ == "__main__":
    keep_freed_memory()
    app()
