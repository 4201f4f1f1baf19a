"""`models`, `fetch-depth` and `build-engine`."""

import statistics
import timeit
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from defect_perception.cli.console import note, progress_bar, results
from defect_perception.cli.options import with_settings
from defect_perception.inference.backend_choice import open_backend
from defect_perception.inference.frame_resizer import resizer_model
from defect_perception.inference.model_store import (
    Card,
    Model,
    ModelCard,
    load_any_model,
    shipped_models,
)
from defect_perception.inference.tensorrt import open_tensorrt, require_tensorrt
from defect_perception.settings import OFF, Settings

_TIMED_RUNS = 15


@with_settings(Settings, only=["backend", "threads"])
def models(settings: Settings) -> None:
    """List the shipped models, and time each one's network on this machine."""
    note_once = cache(note)
    for model in map(load_any_model, shipped_models()):
        card, size = model.card, f"{len(model.graph) / 2**20:.1f} MiB"
        backend = open_backend(model, settings.backend, settings.threads, note_once)
        seconds = statistics.median(timeit.repeat(backend.run, number=1, repeat=_TIMED_RUNS))
        results.print(f"{model.name}: {card.kind}, {card.input.width}x{card.input.height}, {size}")
        results.print(f"  network: {1000 * seconds:.1f} ms on {backend.description}")
        backend.close()
        results.print(f"  trained: {card.training}")
        if isinstance(card, ModelCard):
            thresholds = (f"{label} {value}" for label, value in card.thresholds.items())
            results.print("  thresholds: " + ", ".join(thresholds))
            for photos, score in card.scores.items():
                small = f", AP of small objects {score.ap_small:.3f}" if score.ap_small else ""
                results.print(f"  mAP50 on {photos}: {score.map50:.3f}{small}")
        results.print(f"  limits: {card.limits}")


def fetch_depth(
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    source: Annotated[
        str, typer.Option(help="A name on the Hugging Face hub, or a folder in its format.")
    ] = "depth-anything/Depth-Anything-V2-Small-hf",
    width: Annotated[int, typer.Option(min=28, max=2058, help="A multiple of 14.")] = 518,
    height: Annotated[int, typer.Option(min=28, max=2058, help="A multiple of 14.")] = 294,
) -> None:
    """Fetch Depth Anything V2 Small, and export it as a model folder for --depth."""
    from defect_perception.training.depth.depth_anything import export_depth_anything
    from defect_perception.training.export.model_folder import check_room

    check_room(out)
    export_depth_anything(source, width, height, out)
    results.print(f"wrote {out}; use it with --depth {out}")


@with_settings(Settings, only=["model", "crew_model", "reader", "depth", "gpu_frame"])
def build_engine(settings: Settings) -> None:
    """Build and cache the models' TensorRT engines, so that the node starts at once."""
    names = (settings.model, settings.crew_model, settings.reader, settings.depth)
    chosen = [load_any_model(name) for name in names if name != OFF]
    if largest := settings.largest_on_gpu:
        canvas = chosen[0].card.input
        chosen.append(resizer_model(largest, (canvas.width, canvas.height)))
    for model in chosen:
        _build(model)


def _build(model: Model[Card]) -> None:
    trt, gpu = require_tensorrt()
    with progress_bar() as bar:
        task = bar.add_task("Building", total=100)

        def show(phase: str, done: float) -> None:
            bar.update(task, description=phase, completed=round(100 * done))

        backend = open_tensorrt(trt, gpu, model, note, show)
    backend.run()
    backend.close()
    results.print(f"{model.name} runs on {backend.description}")
