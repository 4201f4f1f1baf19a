"""Turns the reader's run into a model folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from defect_perception.errors import ModelError
from defect_perception.inference.backend import Backend
from defect_perception.inference.model_store import ModelInput, ReaderCard
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.probes import answer_of, difference_of
from defect_perception.inference.reader.maps import STRIP_HEIGHT, Map
from defect_perception.networks.disc_reader import DiscReader
from defect_perception.training.checkpoint import Checkpoint
from defect_perception.training.data.sets import load_sets
from defect_perception.training.export.graph import Signature, export_graph, image_input
from defect_perception.training.export.model_folder import write_model
from defect_perception.training.recipe import ReaderRecipe
from defect_perception.training.strings.painting import painted_strip
from defect_perception.training.torch_backend import TorchBackend

_WIDTH, _PROBES = 512, 3


class Deployed(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Sequence[Tensor]:
        maps = self.network(image)
        return (torch.cat([maps[:, : Map.DIAMETER].sigmoid(), maps[:, Map.DIAMETER :]], dim=1),)


def export_reader(checkpoint: Checkpoint, recipe: ReaderRecipe, out: Path) -> None:
    """Writes nothing unless the graph agrees with torch. Its probes are painted strings."""
    network = DiscReader()
    network.load_state_dict(checkpoint.groups["average"])
    card = ReaderCard(
        architecture=recipe.architecture,
        input=ModelInput(width=_WIDTH, height=STRIP_HEIGHT),
        sha256="",
        training=checkpoint.state.history,
        limits=recipe.limits,
        training_data=[each.credits for each in load_sets(recipe, checkpoint.state.data)],
    )
    deployed, signature = Deployed(network).eval(), Signature(image_input(card.input), ("maps",))
    graph = export_graph(deployed, signature)
    backends: list[Backend] = [OnnxRuntimeBackend(graph), TorchBackend(deployed, signature)]
    rng = np.random.default_rng(0)
    probes = [{"image": painted_strip(rng, (_WIDTH, STRIP_HEIGHT))[None]} for _ in range(_PROBES)]
    for probe in probes:
        for backend in backends:
            backend.inputs["image"][:] = probe["image"]
        if fault := difference_of(*map(answer_of, backends)):
            raise ModelError(f"the exported graph disagrees with torch: {fault}")
    write_model(out, card, graph, probes, network)
