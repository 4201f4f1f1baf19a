"""Runs an engine: pinned buffers allocated once, one stream, and one CUDA graph for each frame."""

import ctypes
import math
from contextlib import ExitStack
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from defect_perception.errors import BackendError
from defect_perception.inference.backend import Arrays
from defect_perception.inference.tensorrt.builder import logger_of
from defect_perception.inference.tensorrt.cache import Engine
from defect_perception.inference.tensorrt.gpu import Gpu


class _Buffer(NamedTuple):
    array: NDArray[Any]  # A view of `host`.
    host: int
    device: Any


class TensorRtBackend:
    def __init__(self, trt: ModuleType, gpu: Gpu, engine: Engine) -> None:
        self.description = f"tensorrt {trt.__version__}, {gpu.name}, {engine.options}"
        self._gpu = gpu
        self._resources = ExitStack()
        self._runtime = trt.Runtime(logger_of(trt))
        self._engine = self._runtime.deserialize_cuda_engine(engine.path.read_bytes())
        if self._engine is None:
            raise BackendError(f"TensorRT cannot load {engine.path}; delete it to build it anew")
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise BackendError("TensorRT cannot make an execution context; the GPU may be full")

        self._uploads: dict[str, _Buffer] = {}
        self._downloads: dict[str, _Buffer] = {}
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            dtype = np.dtype(trt.nptype(self._engine.get_tensor_dtype(name)))
            buffer = self._allocate(tuple(self._engine.get_tensor_shape(name)), dtype)
            self._context.set_tensor_address(name, int(buffer.device))
            is_input = self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            (self._uploads if is_input else self._downloads)[name] = buffer
        self.inputs: Arrays = {name: buffer.array for name, buffer in self._uploads.items()}
        self._outputs: Arrays = {name: buffer.array for name, buffer in self._downloads.items()}

        non_blocking = int(gpu.driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._stream = self._own("cuStreamDestroy", gpu.call("cuStreamCreate", non_blocking))
        self._graphs: dict[tuple[str, ...], Any] = {(): self._capture(())}

    def run(self, unchanged: tuple[str, ...] = ()) -> Arrays:
        self._gpu.use_in_this_thread()
        if unchanged not in self._graphs:
            self._graphs[unchanged] = self._capture(unchanged)
        self._gpu.call("cuGraphLaunch", self._graphs[unchanged], self._stream)
        self._gpu.call("cuStreamSynchronize", self._stream)
        return self._outputs

    def close(self) -> None:
        self._gpu.use_in_this_thread()
        self.inputs = self._outputs = {}
        self._resources.close()
        del self._context, self._engine, self._runtime

    def _own(self, release: str, handle: Any) -> Any:
        self._resources.callback(self._gpu.call, release, handle)
        return handle

    def _allocate(self, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> _Buffer:
        size = math.prod(shape) * dtype.itemsize
        host = int(self._own("cuMemFreeHost", self._gpu.call("cuMemHostAlloc", size, 0)))
        device = self._own("cuMemFree", self._gpu.call("cuMemAlloc", size))
        array = np.ctypeslib.as_array((ctypes.c_byte * size).from_address(host))
        array = array.view(dtype).reshape(shape)
        array.fill(0)
        return _Buffer(array, host, device)

    def _enqueue(self, unchanged: tuple[str, ...]) -> None:
        call, stream = self._gpu.call, self._stream
        for name, (array, host, device) in self._uploads.items():
            if name not in unchanged:
                call("cuMemcpyHtoDAsync", device, host, array.nbytes, stream)
        if not self._context.execute_async_v3(int(stream)):
            raise BackendError("TensorRT could not run the engine; see its log")
        for array, host, device in self._downloads.values():
            call("cuMemcpyDtoHAsync", host, device, array.nbytes, stream)

    def _capture(self, unchanged: tuple[str, ...]) -> Any:
        call = self._gpu.call
        # TensorRT finishes its set-up in the first run, with calls that a capture forbids.
        self._enqueue(unchanged)
        call("cuStreamSynchronize", self._stream)
        mode = self._gpu.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        call("cuStreamBeginCapture", self._stream, mode)
        self._enqueue(unchanged)
        graph = self._own("cuGraphDestroy", call("cuStreamEndCapture", self._stream))
        return self._own("cuGraphExecDestroy", call("cuGraphInstantiate", graph, 0))
