"""Turns a torch network into the ONNX graph that a model folder stores."""

import logging
import re
import warnings
from typing import NamedTuple

import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import Tensor, nn

from defect_perception.inference.model_store import ModelCard, ModelInput
from defect_perception.networks.blocks.folding import folded

OPSET = 18
MAX_BOXES = 300


class Signature(NamedTuple):
    inputs: dict[str, Tensor]  # With an example of each.
    outputs: tuple[str, ...]


def detector_signature(card: ModelCard) -> Signature:
    inputs = image_input(card.input)
    if card.depth_model:
        inputs["depth"] = torch.zeros(1, card.input.height, card.input.width)
    return Signature(inputs, ("boxes", "scores", "labels"))


def depth_signature(size: ModelInput) -> Signature:
    return Signature(image_input(size), ("depth",))


def image_input(size: ModelInput) -> dict[str, Tensor]:
    return {"image": torch.zeros(1, size.height, size.width, 3, dtype=torch.uint8)}


class Deployed(nn.Module):
    """A detector with the outputs that every graph has: its best boxes, scores and labels."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        boxes, logits, *_ = self.network(*inputs)
        count, label_count = min(MAX_BOXES, logits.shape[1]), logits.shape[2]
        # A cell may answer for two labels. Choosing the cells first keeps the ranking short.
        cells = logits.amax(dim=2).topk(count, dim=1).indices
        logits = logits.gather(1, cells[..., None].expand(-1, -1, label_count))
        best, pairs = logits.flatten(1).topk(count, dim=1)
        places = torch.arange(count * label_count)[None]
        cells = cells.gather(1, (places // label_count).gather(1, pairs))
        boxes = boxes.gather(1, cells[..., None].expand(-1, -1, 4))
        return boxes, best.sigmoid(), (places % label_count).gather(1, pairs).int()


def export_graph(deployed: nn.Module, signature: Signature) -> bytes:
    """Static shapes. FP16, but for box decoding and ranking, where 11 bits would move boxes."""
    # The exporter talks a great deal about its own internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            folded(deployed).eval(),
            tuple(signature.inputs.values()),
            input_names=list(signature.inputs),
            output_names=signature.outputs,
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
    """True outside the network, inside any module of it that is named `decode`, and where FP16
    overflows: in layer norms, and in the products of attention.
    """
    notes = {entry.key: entry.value for entry in node.metadata_props}
    scopes = notes.get("pkg.torch.onnx.name_scopes", "")
    in_attention = re.search(r"\.attention', '\w+'\]", scopes)
    overflows = bool(in_attention) or node.op_type == "LayerNormalization"
    return overflows or "'network'" not in scopes or ".decode'" in scopes
