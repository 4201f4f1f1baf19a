"""Training a detector: its network, its batches and its loss, with or without a teacher."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn

from defect_perception.errors import SettingError
from defect_perception.networks.predictions import Predictions, Targets
from defect_perception.networks.registry import build_network
from defect_perception.training.data.batches import BatchSampler
from defect_perception.training.data.sets import LoadedSet
from defect_perception.training.evaluation import depth_for
from defect_perception.training.losses.dense import BoxLoss, detection_loss
from defect_perception.training.losses.distillation import Lesson, distillation_loss, prepare_lesson
from defect_perception.training.losses.set_loss import set_loss
from defect_perception.training.recipe import Recipe
from defect_perception.training.task import Batch
from defect_perception.training.weights import Weights

_NO_TEACHERS = ("tinydef-detr", "depth-lite")  # They do not answer for each cell.


class DetectionTask:
    def __init__(
        self,
        recipe: Recipe,
        sets: Sequence[LoadedSet],
        start: Weights | None = None,
        teacher: Weights | None = None,
    ) -> None:
        if teacher and (len(teacher.branches) > 1 or teacher.architecture in _NO_TEACHERS):
            raise SettingError("a teacher must be one dense detector: no DETR, and no kept labels")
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
        if start and start.is_network_of(recipe):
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
        predictions = forward(*batch.inputs, truth=batch.targets)
        lesson = self.teach(*batch.inputs) if self.teach else None
        return whole_loss(self._recipe, predictions, batch.targets, self._box_loss, lesson)


def whole_loss(
    recipe: Recipe,
    predictions: Predictions,
    targets: Targets,
    box_loss: BoxLoss,
    lesson: Lesson | None = None,
) -> Tensor:
    total, objects = predictions.logits.new_zeros(()), (targets.labels >= 0).sum().clamp(min=1)
    if recipe.one_to_many or not predictions.queries:
        total, objects = detection_loss(predictions, targets, box_loss)
    if lesson:
        taught = distillation_loss(predictions, lesson, recipe.temperature, box_loss)
        total = total + recipe.teacher_weight * taught
    loss = total / objects
    if predictions.queries:
        loss = loss + set_loss(predictions.queries, targets, box_loss, recipe.one_to_many)
    return loss


def _lesson(teacher: nn.Module, *inputs: Tensor) -> Lesson:
    return prepare_lesson(teacher.to(inputs[0].device), *inputs)
