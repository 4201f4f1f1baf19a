"""A stored graph is typed FP16 wherever that is safe. Other precisions derive from it."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper


def widen_to_fp32(graph: bytes) -> bytes:
    """The same graph with every FP16 tensor made FP32, as a CPU wants it."""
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
