"""Turns a depth network into a model folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from defect_perception.errors import ModelError
from defect_perception.frame import Picture
from defect_perception.inference.depth import DepthEstimator
from defect_perception.inference.model_store import DepthCard, Model, ModelInput
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.probes import last_inputs
from defect_perception.networks.depth_lite import DepthLite, Layers
from defect_perception.sources.photos import open_photo
from defect_perception.training.checkpoint import Checkpoint
from defect_perception.training.data.sets import load_sets
from defect_perception.training.export.graph import depth_signature, export_graph
from defect_perception.training.export.model_folder import write_model
from defect_perception.training.recipe import DepthRecipe
from defect_perception.training.torch_backend import TorchBackend

_PROBES_PER_SET = 2
_TOLERANCE = 0.02  # Of the map's range, for 99 pixels in 100.


class _Deployed(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Sequence[Tensor]:
        output = self.network(image)
        return (output.depth() if isinstance(output, Layers) else output,)


def export_depth_run(
    checkpoint: Checkpoint, recipe: DepthRecipe, out: Path, probes: Sequence[Picture]
) -> None:
    network, sets = DepthLite(), load_sets(recipe, checkpoint.state.data)
    network.load_state_dict(checkpoint.groups["average"])
    card = DepthCard(
        architecture=recipe.architecture,
        input=ModelInput(width=recipe.input_width, height=recipe.input_height),
        sha256="",
        training=checkpoint.state.history,
        limits=recipe.limits,
        training_data=[each.credits for each in sets],
    )
    photos = (photo for each in sets for photo in each.parts.trained[:_PROBES_PER_SET])
    export_depth(network, card, probes or (open_photo(photo.path) for photo in photos), out)


def export_depth(network: nn.Module, card: DepthCard, probes: Iterable[Picture], out: Path) -> None:
    """Writes nothing unless the graph agrees with torch on the probes."""
    deployed, signature = _Deployed(network).eval(), depth_signature(card.input)
    graph = export_graph(deployed, signature)
    ours, reference = (
        DepthEstimator(Model(card.architecture, card, graph), backend)
        for backend in (OnnxRuntimeBackend(graph), TorchBackend(deployed, signature))
    )
    inputs = []
    for picture in probes:
        difference = np.abs(ours.estimate(picture) - reference.estimate(picture))
        if np.percentile(difference, 99) > _TOLERANCE:
            raise ModelError("the exported graph disagrees with torch")
        inputs.append(last_inputs(ours.backend))
    write_model(out, card, graph, inputs[:_PROBES_PER_SET], None)
