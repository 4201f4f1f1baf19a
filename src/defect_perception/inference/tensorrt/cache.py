"""Keeps built engines, which load only on the TensorRT version and the GPU that built them."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from defect_perception.errors import BackendError
from defect_perception.files import replacing
from defect_perception.inference.backend import Backend, Building
from defect_perception.inference.model_store import Card, DepthCard, Model, ModelCard, ReaderCard
from defect_perception.inference.precision import widen_to_fp32
from defect_perception.inference.probes import disagreement
from defect_perception.inference.tensorrt.builder import ProgressCallback, build_engine
from defect_perception.resources import cache_folder

_STRONG, _WEAK, _FP32 = "strongly typed FP16", "weakly typed FP16", "FP32"


class Engine(NamedTuple):
    path: Path
    options: str


def cached_engine(
    trt: ModuleType,
    gpu_identity: str,
    model: Model[Card],
    load: Callable[[Engine], Backend],
    log: Callable[[str], None],
    progress: ProgressCallback | None = None,
) -> Engine:
    """The model's engine for this machine. A new one is kept only if it answers the probes."""
    # Strong typing is incomplete before TensorRT 10.12, and weak typing is gone from 11.
    kinds = [_STRONG, *[_WEAK] * hasattr(trt.BuilderFlag, "FP16"), _FP32]
    engines = [Engine(_path(model, trt.__version__, gpu_identity, kind), kind) for kind in kinds]
    if built := next((engine for engine in engines if engine.path.is_file()), None):
        return built

    log(Building(f"building the engine of {model.name}, which can take minutes and is needed once"))
    if isinstance(model.card, ModelCard | DepthCard | ReaderCard) and not model.probes:
        log(f"{model.name} has no probes, so its engine goes unchecked; export it again")
    for engine in engines:
        graph = widen_to_fp32(model.graph) if engine.options == _FP32 else model.graph
        try:
            engine.path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(engine.path) as path:
                path.write_bytes(build_engine(trt, graph, engine.options != _WEAK, progress))
                with closing(load(engine._replace(path=path))) as candidate:
                    if model.probes and (fault := disagreement(candidate, model.probes)):
                        raise BackendError(f"unlike ONNX Runtime, it gives {fault}")
        except BackendError as error:
            log(failure := f"the {engine.options} engine of {model.name} is refused: {error}")
        except OSError as error:
            raise BackendError(f"cannot store {engine.path}: {error}") from error
        else:
            return engine
    raise BackendError(failure)


def _path(model: Model[Card], *key: str) -> Path:
    digest = hashlib.sha256(
        "\n".join([model.card.sha256, str(model.card.probes), *key]).encode()
    ).hexdigest()
    return cache_folder() / "checked-engines" / f"{digest[:24]}.engine"
