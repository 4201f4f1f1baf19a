"""Turns a training run into a model folder."""

import hashlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from defect_perception.errors import ModelError
from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import (
    CARD_FILE,
    GRAPH_FILE,
    WEIGHTS_FILE,
    Model,
    ModelCard,
    ModelInput,
    TrainingData,
)
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.networks.registry import build_network
from defect_perception.training.checkpoint import Checkpoint, RunState
from defect_perception.training.datasets import LabelledPhoto, has_split, read_split, split_holdout
from defect_perception.training.evaluation import detect_all, score
from defect_perception.training.graph import Deployed, export_graph
from defect_perception.training.thresholds import Judged, choose_threshold

_PROBES_PER_SET = 3
_SCORE_TOLERANCE, _BOX_TOLERANCE = 0.03, 0.03  # The latter is a share of the box's size.


def export_model(run: Path, out: Path) -> ModelCard:
    """Writes nothing unless the graph agrees with torch on training photos."""
    if out.exists() and any(out.iterdir()):
        raise ModelError(f"{out} is not empty; choose another folder")
    checkpoint = Checkpoint.load(run)
    state, recipe = checkpoint.state, checkpoint.state.recipe
    network = build_network(recipe.architecture, len(recipe.labels))
    network.load_state_dict(checkpoint.groups["average"])
    graph = export_graph(network, recipe.input_width, recipe.input_height)

    card = ModelCard(
        architecture=recipe.architecture,
        labels=tuple(recipe.labels),
        components=tuple(recipe.components),
        input=ModelInput(width=recipe.input_width, height=recipe.input_height),
        thresholds=dict.fromkeys(recipe.labels, 1.0),
        sha256=hashlib.sha256(graph).hexdigest(),
        training=state.history,
        limits=recipe.limits,
    )
    _measure(Detector(Model(out.name, card, graph), OnnxRuntimeBackend(graph)), network, state)

    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH_FILE).write_bytes(graph)
    (out / WEIGHTS_FILE).write_bytes(save(network.state_dict()))
    (out / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return card


def _measure(detector: Detector, network: nn.Module, state: RunState) -> None:
    """Fills in the card's training data, thresholds and scores."""
    card = detector.model.card
    judged: dict[str, list[Judged]] = {label: [] for label in card.labels}
    for entry in state.recipe.sets:
        folder = state.data / entry.folder
        trained, held_out = split_holdout(read_split(folder, "train", entry.labels))
        for photo in trained[:_PROBES_PER_SET]:
            _check_agreement(detector, network, photo)
        card.training_data.append(
            TrainingData(
                name=entry.folder,
                photos=len(trained),
                labels=entry.labels,
                credit=entry.credit,
                licence=entry.licence,
            )
        )
        if not entry.scored:
            continue
        results = list(map(Judged, held_out, detect_all(detector, held_out)))
        for label in entry.known_labels:
            judged[label] += results
        if has_split(folder, "val"):
            photos = read_split(folder, "val", entry.labels)
            found = [detections.rows() for detections in detect_all(detector, photos)]
            card.scores[f"{entry.folder} val"] = score(photos, found)
    card.thresholds = {label: choose_threshold(label, photos) for label, photos in judged.items()}


@torch.no_grad()
def _check_agreement(detector: Detector, network: nn.Module, photo: LabelledPhoto) -> None:
    detect_all(detector, [photo])
    ours = detector.backend.run()
    image = torch.from_numpy(detector.backend.inputs["image"])
    boxes, scores, _ = (output[0].numpy() for output in Deployed(network).eval()(image))
    # Nearly equal scores may swap places, so the best box need only be among the graph's.
    tolerance = 1 + _BOX_TOLERANCE * (boxes[0, 2:] - boxes[0, :2]).max()
    box_agrees = (np.abs(ours["boxes"][0] - boxes[0]).max(axis=1) < tolerance).any()
    if not (box_agrees and np.allclose(ours["scores"][0], scores, atol=_SCORE_TOLERANCE)):
        raise ModelError(f"the exported graph disagrees with torch on {photo.path}")
