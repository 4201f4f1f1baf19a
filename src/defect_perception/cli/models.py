"""`models` and `build-engine`."""

from defect_perception.cli.console import note, progress_bar, results
from defect_perception.cli.options import with_settings
from defect_perception.inference.model_store import load_model, shipped_models
from defect_perception.inference.tensorrt import require_tensorrt
from defect_perception.inference.tensorrt.cache import cached_engine
from defect_perception.inference.tensorrt.runner import TensorRtBackend
from defect_perception.settings import Settings


def models() -> None:
    """List the shipped models."""
    for name in shipped_models():
        card = load_model(name).card
        results.print(f"{name}: {card.input.width}x{card.input.height}, {card.training}")
        results.print("  thresholds: " + ", ".join(f"{k} {v}" for k, v in card.thresholds.items()))
        for photos, score in card.scores.items():
            results.print(f"  mAP50 on {photos}: {score.map50:.3f}")
        results.print(f"  limits: {card.limits}")


@with_settings(Settings, only=["model"])
def build_engine(settings: Settings) -> None:
    """Build and cache a model's TensorRT engine, so that the node starts at once."""
    model = load_model(settings.model)
    trt, gpu = require_tensorrt()
    with progress_bar() as bar:
        task = bar.add_task("Building", total=100)

        def show(phase: str, done: float) -> None:
            bar.update(task, description=phase, completed=round(100 * done))

        engine = cached_engine(trt, gpu.identity, model, note, show)
    backend = TensorRtBackend(trt, gpu, engine)
    backend.run()
    backend.close()
    results.print(f"{model.name} runs on {backend.description}: {engine.path}")
