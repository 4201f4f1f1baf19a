"""A stored graph is typed FP16 wherever that is safe. Other precisions derive from it."""

from contextlib import suppress

import numpy as np

from defect_perception.files import replacing
from defect_perception.resources import cache_folder


def cached_fp32(graph: bytes, checksum: str) -> bytes:
    """Importing onnx would be half of the node's start."""
    path = cache_folder() / "fp32" / f"{checksum}.onnx"
    with suppress(OSError):
        return path.read_bytes()
    widened = widen_to_fp32(graph)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as new:
            new.write_bytes(widened)
    return widened


def widen_to_fp32(graph: bytes) -> bytes:
    """The same graph with every FP16 tensor made FP32, as a CPU wants it."""
    import onnx
    from onnx import TensorProto, numpy_helper

    model = onnx.load_from_string(graph)
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    for tensor in [*model.graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    del model.graph.value_info[:]
    return bytes(model.SerializeToString())
