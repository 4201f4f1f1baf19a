"""`train`. It imports on first need, as the aircraft has no torch."""

import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from defect_perception.cli.console import note, notes, print_scores, progress_bar, results
from defect_perception.errors import SettingError
from defect_perception.records.flights import claim
from defect_perception.settings import Settings

if TYPE_CHECKING:
    from defect_perception.inference.detector import Detector
    from defect_perception.training.trainer import Trainer

_DRAWING_S = 3.0
_MOST_OVERHEAD = 0.5  # The share of the time that reading and assessing may take from training.
_LOG_EVERY_S = 15.0


def train(
    data: Annotated[
        Path, typer.Option(help="Photos with COCO, VOC or YOLO labels; or a recipe's sets.")
    ],
    minutes: Annotated[float, typer.Option(min=0.01, max=1e6, help="The time for the whole run.")],
    out: Annotated[Path, typer.Option(help="The run's folder. An unfinished run resumes.")],
    start: Annotated[
        str | None,
        typer.Option(help="The model or run to begin from.", show_default=Settings().model),
    ] = None,
    keep_labels: Annotated[
        bool, typer.Option(help="Keep that model's labels too, at some cost in speed.")
    ] = True,
    relearn: Annotated[
        bool,
        typer.Option("--relearn", help="Let your photos overrule it on the labels that they have."),
    ] = False,
    component: Annotated[
        list[str] | None, typer.Option(help="A class that is hardware, and never alerted.")
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(help="Train this from ImageNet's weights, instead of a model.")
    ] = None,
    recipe: Annotated[Path | None, typer.Option(help="A recipe, which sets all else.")] = None,
    teacher: Annotated[
        str | None, typer.Option(help="A model or run with the same labels, to learn from.")
    ] = None,
) -> None:
    """Fine-tune the default detector on your photos, or train by a recipe, for a set time."""
    began = time.monotonic()
    from defect_perception.training.assessment import assess, seconds_to_assess
    from defect_perception.training.distributed import DistributedContext
    from defect_perception.training.plan import plan_run
    from defect_perception.training.recipe import Recipe
    from defect_perception.training.results import CURVES_FILE, MISTAKES_FILE, write_results
    from defect_perception.training.run import earlier_checkpoint, open_trainer
    from defect_perception.training.trained_detector import TrainedDetector
    from defect_perception.training.weights import Weights

    if out.resolve() == data.resolve():
        raise SettingError("--out must be a folder of its own, not that of the photos")
    distributed = DistributedContext()
    log = note if distributed.is_leader else lambda _: None
    plan = plan_run(data, recipe, start, architecture, component or [], keep_labels, relearn, log)
    earlier = earlier_checkpoint(out, plan.recipe, distributed)
    taught_by = Weights.load(teacher) if teacher else None
    trainer = open_trainer(
        plan.recipe, data, plan.sets, distributed, earlier, plan.start, taught_by
    )
    if distributed.is_leader:
        out.mkdir(parents=True, exist_ok=True)
        if not claim(out):
            raise SettingError(f"another run is writing to {out}")

    def detector() -> "Detector":
        return TrainedDetector(trainer.checkpoint(), plan.sets).in_torch(str(distributed.device))

    state, is_detector = trainer.state, isinstance(plan.recipe, Recipe)
    if earlier:
        log(f"resuming at step {state.step}, {state.seconds / 60:.1f} minutes in")
    else:
        assessing = _DRAWING_S + (seconds_to_assess(detector(), plan.sets) if is_detector else 0)
        overhead = min(time.monotonic() - began + assessing, _MOST_OVERHEAD * 60 * minutes)
        (state.overhead_seconds,) = distributed.highest(overhead)
    log(f"training on {distributed.size} x {distributed.device.type}")
    _run(trainer, 60 * minutes - state.overhead_seconds, out, distributed.is_leader)
    distributed.disband()
    if trainer.stop_requested:
        log("stopped; the same command resumes")
        raise typer.Exit(128 + signal.SIGINT)
    if not distributed.is_leader:
        return

    if isinstance(plan.recipe, Recipe):
        assessment = assess(detector(), plan.recipe, plan.sets)
        write_results(out, state, assessment)
        print_scores(assessment.scores, assessment.thresholds)
        results.print(f"curves: {out / CURVES_FILE}\nworst mistakes: {out / MISTAKES_FILE}")
    loading = state.loading_seconds / state.seconds
    results.print(f"{state.step} steps; loading photos took {loading:.0%} of their time")
    results.print(f"next: defect-perception export {out} --out MODEL")


def _run(trainer: "Trainer", budget_s: float, out: Path, is_shown: bool) -> None:
    """A signal lets the step finish, so that what is saved is whole."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(trainer, "stop_requested", True))
    state, logged_at = trainer.state, -_LOG_EVERY_S
    with progress_bar(is_shown and notes.is_terminal) as bar:
        task = bar.add_task("Training", total=round(budget_s))
        for loss in trainer.train(budget_s, out):
            text = f"step {state.step}, loss {loss:.2f}"
            bar.update(task, completed=round(state.seconds), description=text)
            if is_shown and not notes.is_terminal and state.seconds - logged_at >= _LOG_EVERY_S:
                note(f"{text}, {state.seconds:.0f} of {budget_s:.0f} s")
                logged_at = state.seconds
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
