"""Turns a torch detector into the ONNX graph that a model folder stores."""

import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import Tensor, nn

OPSET = 18
MAX_BOXES = 300


class Deployed(nn.Module):
    """A detector with the outputs that every graph has: its best boxes, scores and labels."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        boxes, logits, _ = self.network(image)
        best, labels = logits.max(dim=2)
        best, cells = best.topk(min(MAX_BOXES, best.shape[1]), dim=1)
        boxes = boxes.gather(1, cells[..., None].expand(-1, -1, 4))
        return boxes, best.sigmoid(), labels.gather(1, cells).int()


def export_graph(network: nn.Module, width: int, height: int) -> bytes:
    """Static shapes. FP16, but for box decoding and ranking, where 11 bits would move boxes."""
    program = torch.onnx.export(
        Deployed(network).eval(),
        (torch.zeros(1, height, width, 3, dtype=torch.uint8),),
        input_names=["image"],
        output_names=["boxes", "scores", "labels"],
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    exact = [node.name for node in model.graph.node if _needs_fp32(node)]
    model = convert_float_to_float16(model, keep_io_types=True, node_block_list=exact)
    _skip_round_trips(model.graph)
    editor = OnnxModel(model)
    editor.prune_graph()
    editor.topological_sort(is_deterministic=True)

    # The exporter's notes hold stack traces, with the paths of the machine that exported.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def _skip_round_trips(graph: onnx.GraphProto) -> None:
    """The converter casts to FP16 and back between FP32 nodes, which would round them after all."""
    casts = {
        kind: [
            n
            for n in graph.node
            if n.op_type == "Cast" and onnx.helper.get_node_attr_value(n, "to") == kind
        ]
        for kind in (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)
    }
    before_narrowing = {node.output[0]: node.input[0] for node in casts[onnx.TensorProto.FLOAT16]}
    for node in casts[onnx.TensorProto.FLOAT]:
        while node.input[0] in before_narrowing:
            node.input[0] = before_narrowing[node.input[0]]


def _needs_fp32(node: onnx.NodeProto) -> bool:
    """True outside the network, and inside any module of it that is named `decode`."""
    notes = {entry.key: entry.value for entry in node.metadata_props}
    scopes = notes.get("pkg.torch.onnx.name_scopes", "")
    return "'network'" not in scopes or ".decode'" in scopes
