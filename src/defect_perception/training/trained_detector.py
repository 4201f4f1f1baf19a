"""A run's detector and its card, before there is a graph."""

from collections.abc import Sequence

from defect_perception.inference.backend import Backend
from defect_perception.inference.detector import Detector
from defect_perception.inference.model_store import Model, ModelCard, ModelInput
from defect_perception.training.checkpoint import Checkpoint, RunState
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.evaluation import depth_for
from defect_perception.training.export.graph import Deployed, detector_signature
from defect_perception.training.recipe import Recipe
from defect_perception.training.torch_backend import TorchBackend
from defect_perception.training.weights import Weights


class TrainedDetector:
    def __init__(self, checkpoint: Checkpoint, sets: Sequence[LoadedSet]) -> None:
        weights = Weights.of_run(checkpoint)
        assert isinstance(checkpoint.state.recipe, Recipe)
        self.recipe = checkpoint.state.recipe
        self.deployed = Deployed(weights.network()).eval()
        self.card = _card(checkpoint.state, self.recipe, weights, sets)
        self._depth = depth_for(self.recipe)
        self.signature = detector_signature(self.card)

    def in_torch(self, device: str = "cpu") -> Detector:
        return self.on(TorchBackend(self.deployed, self.signature, device))

    def on(self, backend: Backend) -> Detector:
        return Detector(Model(self.card.architecture, self.card, b""), backend, self._depth)


def _card(
    state: RunState, recipe: Recipe, weights: Weights, sets: Sequence[LoadedSet]
) -> ModelCard:
    """It still lacks the checksum, the scores and the thresholds of the trained labels."""
    start, labels = state.start_card, weights.labels
    kept = [label for label in labels if label not in recipe.labels]
    data = [each.credits for each in sets]
    card = ModelCard(
        architecture=recipe.architecture,
        options=recipe.options,
        depth_model=recipe.depth_model,
        labels=tuple(labels),
        branches=[list(b.labels) for b in weights.branches] if state.kept_branches else [],
        components=tuple(recipe.components),
        crew=tuple(recipe.crew),
        input=ModelInput(width=recipe.input_width, height=recipe.input_height),
        thresholds=dict.fromkeys(labels, 1.0),
        sha256="",
        training=state.history,
        limits=recipe.limits,
        training_data=data,
    )
    if start:
        card.components += tuple(label for label in kept if label in start.components)
        card.crew += tuple(label for label in kept if label in start.crew)
        card.thresholds |= {label: start.thresholds[label] for label in kept}
        card.calibration = {x: fit for x, fit in start.calibration.items() if x in kept}
        # The weights still owe something to the earlier sets, so their credits stay.
        own = {(each.name, each.credit) for each in data}
        card.training_data[:0] = [d for d in start.training_data if (d.name, d.credit) not in own]
        if kept and start.limits:
            card.limits = f"{recipe.limits} Of {', '.join(kept)}: {start.limits}".strip()
    return card
