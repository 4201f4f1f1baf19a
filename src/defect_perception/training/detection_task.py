"""Training a detector: its network, its batches and its loss, with or without a teacher."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn

from defect_perception.errors import SettingError
from defect_perception.networks.blocks.dense_head import Predictions
from defect_perception.networks.registry import build_network
from defect_perception.training.batches import BatchSampler
from defect_perception.training.distillation import Lesson, distillation_loss, prepare_lesson
from defect_perception.training.evaluation import depth_for
from defect_perception.training.loss import detection_loss
from defect_perception.training.recipe import Recipe
from defect_perception.training.sets import LoadedSet
from defect_perception.training.task import Batch
from defect_perception.training.weights import Weights


class DetectionTask:
    def __init__(
        self,
        recipe: Recipe,
        sets: Sequence[LoadedSet],
        start: Weights | None = None,
        teacher: Weights | None = None,
    ) -> None:
        if teacher and teacher.labels != recipe.labels:
            raise SettingError(f"the teacher's labels are {teacher.labels}, not {recipe.labels}")
        if teacher and teacher.takes_depth != bool(recipe.depth_model):
            raise SettingError("the teacher and the student must both take depth, or neither")
        self._recipe = recipe
        pretrained = recipe.pretrained and not start
        network = build_network(
            recipe.architecture, len(recipe.labels), pretrained, **recipe.options
        )
        if network.takes_depth != bool(recipe.depth_model):
            raise SettingError(
                "a recipe needs a depth_model if, and only if, its network takes one"
            )
        self._sampler = BatchSampler(recipe, sets, depth_for(recipe))
        if start and (start.architecture, start.options) == (recipe.architecture, recipe.options):
            start.copy_into(network, recipe.labels)
        elif start:
            start.copy_backbone_into(network)
        network.study_labels(self._sampler.label_presence())
        self.network: nn.Module = network
        self._box_loss = network.box_loss
        self.teach = partial(_lesson, teacher.network()) if teacher else None

    def batch(self, step: int, rank: int = 0) -> Batch:
        return self._sampler.batch(step, rank)

    def loss(self, forward: Callable[..., Predictions], batch: Batch, done: float) -> Tensor:
        recipe, predictions = self._recipe, forward(*batch.inputs)
        total, objects = detection_loss(predictions, batch.targets, self._box_loss)
        if self.teach:
            taught = distillation_loss(
                predictions, self.teach(*batch.inputs), recipe.temperature, self._box_loss
            )
            total = total + recipe.teacher_weight * taught
        return total / objects


def _lesson(teacher: nn.Module, *inputs: Tensor) -> Lesson:
    return prepare_lesson(teacher.to(inputs[0].device), *inputs)
