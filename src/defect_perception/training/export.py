"""Turns a training run into a model folder."""

from pathlib import Path

import numpy as np

from defect_perception.errors import ModelError
from defect_perception.inference.backend import Backend
from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import ModelCard
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.training.assessment import assess
from defect_perception.training.checkpoint import Checkpoint
from defect_perception.training.evaluation import detect_all
from defect_perception.training.graph import export_graph
from defect_perception.training.model_folder import write_model
from defect_perception.training.sets import check_same_split, load_sets
from defect_perception.training.trained_detector import TrainedDetector

_PROBES_PER_SET = 6
_COMPARED_BOXES = 5
_SCORE_TOLERANCE, _BOX_TOLERANCE = 0.03, 0.03  # The latter is a share of the box's size.


def export_detector(checkpoint: Checkpoint, out: Path) -> ModelCard:
    """Writes nothing unless the graph agrees with torch on training photos."""
    state = checkpoint.state
    sets = load_sets(state.recipe, state.data)
    check_same_split(state, sets)
    trained = TrainedDetector(checkpoint, sets)
    graph = export_graph(trained.deployed, trained.signature)
    detector, reference = trained.on(OnnxRuntimeBackend(graph)), trained.in_torch().backend
    for photos in (each.parts.trained for each in sets):
        for photo in photos[:: len(photos) // _PROBES_PER_SET + 1]:
            detect_all(detector, [photo])
            if not _agrees(detector, reference):
                raise ModelError(f"the exported graph disagrees with torch on {photo.path}")

    card, assessment = trained.card, assess(detector, trained.recipe, sets)
    card.thresholds |= assessment.thresholds
    card.scores = assessment.scores
    write_model(out, card, graph, trained.deployed.network)
    return card


def _agrees(detector: Detector, reference: Backend) -> bool:
    """On the input that the detector has just had."""
    for name, array in detector.backend.inputs.items():
        reference.inputs[name][...] = array
    ours, theirs = ({n: x[0] for n, x in b.run().items()} for b in (detector.backend, reference))
    # Nearly equal scores may swap places, so the best boxes need only be among the graph's.
    best, labels = theirs["boxes"][:_COMPARED_BOXES], theirs["labels"][:_COMPARED_BOXES]
    tolerance = 1 + _BOX_TOLERANCE * (best[:, 2:] - best[:, :2]).max(axis=1, keepdims=True)
    is_same = np.abs(best[:, None] - ours["boxes"]).max(axis=2) < tolerance
    are_found = (is_same & (labels[:, None] == ours["labels"])).any(axis=1).all()
    return bool(are_found) and np.allclose(ours["scores"], theirs["scores"], atol=_SCORE_TOLERANCE)
