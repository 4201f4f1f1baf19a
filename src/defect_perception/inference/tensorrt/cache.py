"""Keeps built engines, which load only on the TensorRT version and the GPU that built them."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from defect_perception.errors import BackendError
from defect_perception.files import replacing
from defect_perception.inference.model_store import Card, Model
from defect_perception.inference.tensorrt.builder import ProgressCallback, build_engine

_STRONG, _WEAK = "strongly typed FP16", "weakly typed FP16"


class Engine(NamedTuple):
    path: Path
    options: str


def cached_engine(
    trt: ModuleType,
    gpu_identity: str,
    model: Model[Card],
    log: Callable[[str], None],
    progress: ProgressCallback | None = None,
) -> Engine:
    """The model's engine for this machine, built now if there is none."""
    strong, weak = (
        Engine(_path(model, trt.__version__, gpu_identity, options), options)
        for options in (_STRONG, _WEAK)
    )
    for engine in (strong, weak):
        if engine.path.is_file():
            return engine

    log(f"building the engine of {model.name}, which can take minutes and is needed once")
    try:
        strong.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            engine, plan = strong, build_engine(trt, model.graph, True, progress)
        except BackendError as error:
            # Strong typing is incomplete before TensorRT 10.12, and weak typing is gone from 11.
            if not hasattr(trt.BuilderFlag, "FP16"):
                raise
            log(f"{error}; trying {_WEAK}")
            engine, plan = weak, build_engine(trt, model.graph, False, progress)
        with replacing(engine.path) as path:
            path.write_bytes(plan)
    except OSError as error:
        raise BackendError(f"cannot store the engine in {strong.path.parent}: {error}") from error
    return engine


def _path(model: Model[Card], *key: str) -> Path:
    digest = hashlib.sha256("\n".join([model.card.sha256, *key]).encode()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "defect_perception" / "engines" / f"{digest[:24]}.engine"
