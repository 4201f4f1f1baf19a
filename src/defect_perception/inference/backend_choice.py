"""Chooses the back end that runs a model."""

from collections.abc import Callable

from defect_perception.errors import BackendError
from defect_perception.inference.backend import Backend
from defect_perception.inference.model_store import Card, Model


def open_backend(
    model: Model[Card], choice: str, threads: int, log: Callable[[str], None]
) -> Backend:
    """`auto` takes TensorRT where it and a GPU are present. Any later failure is an error."""
    # Each back end is imported only when chosen: both are slow to load and large in memory.
    if choice != "onnxruntime":
        from defect_perception.inference.tensorrt import open_tensorrt, require_tensorrt

        try:
            trt, gpu = require_tensorrt()
        except BackendError as error:
            if choice == "tensorrt":
                raise
            log(f"{error}; using ONNX Runtime")
        else:
            return open_tensorrt(trt, gpu, model, log)
    try:
        from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
    except ImportError as error:
        raise BackendError(f"ONNX Runtime cannot run here: {error}") from error
    return OnnxRuntimeBackend(model.graph, threads, model.card.sha256)
