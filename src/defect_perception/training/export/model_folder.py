"""Writes a model folder."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import save
from torch import nn

from defect_perception.errors import ModelError
from defect_perception.files import replacing
from defect_perception.inference.backend import Arrays
from defect_perception.inference.model_store import (
    CARD_FILE,
    GRAPH_FILE,
    PROBES_FILE,
    WEIGHTS_FILE,
    Card,
)
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.probes import record_probes


def check_room(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ModelError(f"{folder} is not empty; choose another folder")


def write_model(
    folder: Path, card: Card, graph: bytes, probes: Sequence[Arrays], network: nn.Module | None
) -> None:
    """`probes` are inputs of the graph. The card comes last, so a folder that has one is whole."""
    card.sha256, card.probes = hashlib.sha256(graph).hexdigest(), len(probes)
    files = {GRAPH_FILE: graph, PROBES_FILE: record_probes(OnnxRuntimeBackend(graph), probes)}
    if network:
        files[WEIGHTS_FILE] = save({n: t.contiguous() for n, t in network.state_dict().items()})
    files[CARD_FILE] = (card.model_dump_json(indent=2) + "\n").encode()
    check_room(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as path:
            path.write_bytes(content)
