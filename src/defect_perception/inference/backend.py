"""The interface that both back ends offer, and the choice between them."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from defect_perception.errors import BackendError
from defect_perception.inference.model_store import Card, Model

Arrays = Mapping[str, NDArray[Any]]


class Building(str):
    """The line of the log which says that an engine is being built, and the start will be slow."""


class Backend(Protocol):
    """Runs one graph. Fill `inputs` in place, call `run`, and use the outputs before the next."""

    @property
    def description(self) -> str: ...

    @property
    def inputs(self) -> Arrays: ...

    def run(self, unchanged: tuple[str, ...] = ()) -> Arrays:
        """`unchanged` names inputs that are as in the last run, and need no upload."""

    def close(self) -> None: ...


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
