"""Turns a training run into a model folder."""

from pathlib import Path

import numpy as np

from defect_perception.errors import ModelError
from defect_perception.inference.backend import Arrays, Backend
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
_COMPARED_BOXES, _FOUND = 5, 0.25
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
    return _are_among(ours, theirs) and _are_among(theirs, ours)


def _are_among(one: Arrays, other: Arrays) -> bool:
    """Nearly equal scores may swap places, so the best boxes need only be among the other's.
    They are the best of all, and the best of each label that is found at all.
    """
    _, of_labels = np.unique(one["labels"][one["scores"] >= _FOUND], return_index=True)
    best = np.union1d(of_labels, np.arange(_COMPARED_BOXES))
    boxes, scores, labels = (one[name][best, None] for name in ("boxes", "scores", "labels"))
    tolerance = 1 + _BOX_TOLERANCE * (boxes[..., 2:] - boxes[..., :2]).max(axis=2)
    is_same = np.abs(boxes - other["boxes"]).max(axis=2) < tolerance
    is_same &= (labels == other["labels"]) & (np.abs(scores - other["scores"]) < _SCORE_TOLERANCE)
    return bool(is_same.any(axis=1).all())
