"""The back end for machines without TensorRT: ONNX Runtime on the CPU, in FP32."""

import os

import numpy as np
import onnxruntime

from defect_perception.errors import ModelError
from defect_perception.inference.backend import Arrays
from defect_perception.inference.precision import cached_fp32, widen_to_fp32

_MOST_USEFUL_THREADS = 4
_TYPES = {"tensor(uint8)": np.uint8, "tensor(int32)": np.int32, "tensor(float)": np.float32}


class OnnxRuntimeBackend:
    def __init__(self, graph: bytes, threads: int = 0, checksum: str = "") -> None:
        """With the graph's `checksum`, its FP32 form is cached."""
        threads = threads or min(len(os.sched_getaffinity(0)), _MOST_USEFUL_THREADS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Threads may spin within a run, but between frames the cores belong to the camera.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(
                cached_fp32(graph, checksum) if checksum else widen_to_fp32(graph),
                options,
                providers=["CPUExecutionProvider"],
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ModelError(f"ONNX Runtime cannot load the model's graph: {error}") from error
        self.description = f"onnxruntime {onnxruntime.__version__}, CPU, {threads} threads"
        self.inputs: Arrays = {
            entry.name: np.zeros(entry.shape, _TYPES[entry.type])
            for entry in self._session.get_inputs()
        }
        self._output_names = [entry.name for entry in self._session.get_outputs()]

    def run(self, unchanged: tuple[str, ...] = ()) -> Arrays:
        outputs = self._session.run(self._output_names, self.inputs)
        return dict(zip(self._output_names, outputs, strict=True))

    def close(self) -> None:
        del self._session
