"""The back end that flies: TensorRT engines, run through cuda-python."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

from defect_perception.errors import BackendError
from defect_perception.inference.backend import Backend
from defect_perception.inference.model_store import Card, Model
from defect_perception.inference.tensorrt.builder import ProgressCallback
from defect_perception.inference.tensorrt.cache import cached_engine
from defect_perception.inference.tensorrt.gpu import Gpu
from defect_perception.inference.tensorrt.runner import TensorRtBackend

_OLDEST = (10, 3)


def require_tensorrt() -> tuple[ModuleType, Gpu]:
    """The library and the GPU, or an error that says which is missing."""
    try:
        import tensorrt
    except ImportError as error:
        raise BackendError(f"TensorRT cannot run here: {error}") from error
    if tuple(map(int, tensorrt.__version__.split(".")[:2])) < _OLDEST:
        raise BackendError(f"TensorRT {tensorrt.__version__} is too old: 10.3 or later is needed")
    return tensorrt, Gpu()


def open_tensorrt(
    trt: ModuleType,
    gpu: Gpu,
    model: Model[Card],
    log: Callable[[str], None],
    progress: ProgressCallback | None = None,
) -> Backend:
    load = partial(TensorRtBackend, trt, gpu)
    return load(cached_engine(trt, gpu.identity, model, load, log, progress))
