"""Builds a TensorRT engine from a stored graph."""

from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from defect_perception.errors import BackendError

# Told the name of a phase of the build, and the share of it that is done.
ProgressCallback = Callable[[str, float], None]


@cache
def logger_of(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.WARNING)


def build_engine(
    trt: ModuleType, graph: bytes, strongly_typed: bool, progress: ProgressCallback | None = None
) -> bytes:
    """The graph's own types say which parts are FP16."""
    builder = trt.Builder(logger_of(trt))
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if strongly_typed else 0
    network = builder.create_network(flags)
    parser = trt.OnnxParser(network, logger_of(trt))
    if not parser.parse(graph):
        problems = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT {trt.__version__} cannot parse the graph: {problems}")

    config = builder.create_builder_config()
    if not strongly_typed:
        _allow_fp16_where_the_graph_has_it(trt, network, config)
    if progress:
        monitor = _monitor(trt, progress)  # Named, so that it outlives the build.
        config.progress_monitor = monitor
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise BackendError(f"TensorRT {trt.__version__} could not build an engine; see its log")
    return bytes(engine)


def _allow_fp16_where_the_graph_has_it(trt: ModuleType, network: Any, config: Any) -> None:
    config.set_flag(trt.BuilderFlag.FP16)
    config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
    for layer in map(network.get_layer, range(network.num_layers)):
        computes = layer.type not in (trt.LayerType.CONSTANT, trt.LayerType.CAST)
        if computes and layer.num_outputs and layer.get_output(0).dtype == trt.float32:
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)


def _monitor(trt: ModuleType, progress: ProgressCallback) -> Any:
    steps: dict[str, int] = {}

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc, name-defined]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            steps[phase_name] = max(1, num_steps)
            progress(phase_name, 0.0)

        def step_complete(self, phase_name: str, step: int) -> bool:
            progress(phase_name, (step + 1) / steps[phase_name])
            return True

        def phase_finish(self, phase_name: str) -> None:
            progress(phase_name, 1.0)

    return Monitor()
