"""Begins a run in its folder, or takes it up again."""

from collections.abc import Sequence
from pathlib import Path

import torch

from defect_perception.errors import SettingError
from defect_perception.training.checkpoint import CHECKPOINT_FILE, Checkpoint, RunState
from defect_perception.training.data.sets import LoadedSet, check_same_split, split_digest
from defect_perception.training.depth.task import DepthTask
from defect_perception.training.detection_task import DetectionTask
from defect_perception.training.distributed import DistributedContext
from defect_perception.training.recipe import AnyRecipe, DepthRecipe, ReaderRecipe, Recipe, Schedule
from defect_perception.training.strings.task import ReaderTask
from defect_perception.training.trainer import Trainer
from defect_perception.training.weights import Weights


def earlier_checkpoint(
    folder: Path, recipe: Schedule, distributed: DistributedContext
) -> Checkpoint | None:
    is_there = distributed.is_leader and (folder / CHECKPOINT_FILE).exists()
    earlier = distributed.from_leader(Checkpoint.load(folder) if is_there else None)
    if earlier and earlier.state.recipe != recipe:
        raise SettingError(
            f"{folder} holds a run of another recipe, or with other labels; choose another folder"
        )
    return earlier


def open_trainer(
    recipe: AnyRecipe,
    data: Path,
    sets: Sequence[LoadedSet],
    distributed: DistributedContext,
    earlier: Checkpoint | None = None,
    start: Weights | None = None,
    teacher: Weights | None = None,
) -> Trainer:
    """A new run begins from the weights of `start`, or else from the backbone's."""
    taught_by = f"{teacher.architecture} ({teacher.history})" if teacher else ""
    if earlier and earlier.state.teacher != taught_by:
        raise SettingError(f"this run began with the teacher: {earlier.state.teacher or 'none'}")
    if earlier:
        begun, start = earlier, None
        recipe = recipe.model_copy(update={"pretrained": False})  # Saves a download.
    else:
        begun = Checkpoint(RunState(recipe=recipe, data=data, teacher=taught_by), {})
        begun.state.split = split_digest(sets)
        if start:
            backbone = f"the backbone of {start.architecture}"
            begun.state.earlier_stages = start.history if start.is_network_of(recipe) else backbone
            begun.state.start_card = start.card or start.start_card
        if isinstance(recipe, Recipe) and recipe.keep_labels:
            _keep_branches(begun, recipe, start)
    begun.state.data = data.resolve()
    check_same_split(begun.state, sets)
    torch.manual_seed(recipe.seed)
    if isinstance(recipe, DepthRecipe):
        return Trainer(DepthTask(recipe, sets, start, teacher), begun, distributed)
    if isinstance(recipe, ReaderRecipe):
        return Trainer(ReaderTask(recipe, sets, start), begun, distributed)
    return Trainer(DetectionTask(recipe, sets, start, teacher), begun, distributed)


def _keep_branches(begun: Checkpoint, recipe: Recipe, start: Weights | None) -> None:
    if not (start and start.card):
        raise SettingError("keeping labels needs a model folder to start from; export that run")
    for index, branch in enumerate(start.still_needed_beside(recipe.labels)):
        given_up = set(recipe.labels) - set(recipe.not_relearned) if recipe.relearn else set()
        begun.state.kept_branches.append(["" if x in given_up else x for x in branch.labels])
        begun.groups[f"kept/{index}"] = branch.tensors
