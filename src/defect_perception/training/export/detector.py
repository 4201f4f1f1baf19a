"""Turns a training run into a model folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from defect_perception.errors import ModelError
from defect_perception.frame import Picture
from defect_perception.inference.backend import Arrays
from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import ModelCard
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.probes import answer_of, difference_of, last_inputs
from defect_perception.sources.photos import open_photo
from defect_perception.training.assessment import assess
from defect_perception.training.checkpoint import Checkpoint
from defect_perception.training.data.sets import check_same_split, load_sets
from defect_perception.training.evaluation import detect_all
from defect_perception.training.export.graph import export_graph
from defect_perception.training.export.model_folder import write_model
from defect_perception.training.trained_detector import TrainedDetector

_CHECKS_PER_SET, _PROBES = 6, 3


def export_detector(checkpoint: Checkpoint, out: Path, probes: Sequence[Picture]) -> ModelCard:
    """Writes nothing unless the graph agrees with torch on training photos. Without `probes`,
    those of them in which it finds most become the model's probes.
    """
    state = checkpoint.state
    sets = load_sets(state.recipe, state.data)
    check_same_split(state, sets)
    trained = TrainedDetector(checkpoint, sets)
    graph = export_graph(trained.deployed, trained.signature)
    detector, reference = trained.on(OnnxRuntimeBackend(graph)), trained.in_torch().backend
    checked = [
        photo
        for photos in (each.parts.trained for each in sets)
        for photo in photos[:: len(photos) // _CHECKS_PER_SET + 1]
    ]
    for photo in checked:
        detect_all(detector, [photo])
        for name, array in detector.backend.inputs.items():
            reference.inputs[name][...] = array
        if fault := difference_of(answer_of(detector.backend), answer_of(reference)):
            raise ModelError(f"the exported graph disagrees with torch on {photo.path}: {fault}")

    card, assessment = trained.card, assess(detector, trained.recipe, sets)
    card.thresholds |= assessment.thresholds
    card.calibration |= assessment.calibration
    card.scores = assessment.scores
    inputs = _most_telling(detector, probes or (open_photo(photo.path) for photo in checked))
    write_model(out, card, graph, inputs, trained.deployed.network)
    return card


def _most_telling(detector: Detector, pictures: Iterable[Picture]) -> list[Arrays]:
    rated = []
    for picture in pictures:
        found = detector.detect(picture, min_score=0.0)
        best_of_each_label = found.scores[np.unique(found.labels, return_index=True)[1]]
        rated.append((best_of_each_label.sum(), last_inputs(detector.backend)))
    return [inputs for _, inputs in sorted(rated, key=lambda each: -each[0])[:_PROBES]]
