"""Works out a recipe for a user's folder of photos."""

from collections.abc import Callable, Collection

import numpy as np

from defect_perception.detections import plain_label
from defect_perception.errors import InputError, SettingError
from defect_perception.inference.model_store import ModelCard, load_model
from defect_perception.networks.registry import build_network
from defect_perception.resources import share_folder
from defect_perception.settings import Settings
from defect_perception.training.data.formats.folder import Dataset
from defect_perception.training.recipe import Recipe, TrainingSet, read_recipe

# The names that people give to the classes of small-target.
_CREW_NAMES = {
    **dict.fromkeys(("person", "people", "worker"), "person"),
    **dict.fromkeys(("helmet", "hard_hat", "hardhat"), "helmet"),
    **dict.fromkeys(("no_helmet", "no_hard_hat", "no_hardhat", "no_head_wear"), "no_helmet"),
}
_MOST_LABELS = 200
_LEAST_OBJECT_PX = 6
_CROP_IN_OBJECTS, _LEAST_CROP, _PIXELS_PER_STEP = 1.5, 160, 16 * 192**2


def recipe_for(
    dataset: Dataset,
    start: ModelCard | str,
    components: Collection[str],
    keep_labels: bool,
    log: Callable[[str], None],
) -> Recipe:
    """`start` is the card of the model to fine-tune, or an architecture to train from ImageNet."""
    card = start if isinstance(start, ModelCard) else None
    shipped = card or load_model(Settings().model).card
    renames = _unified(dataset.names, shipped.labels)
    # A model for people takes those names as its own labels, and any other is on people too.
    is_for_people = set(card.crew) == set(card.labels) if card else start == "small-target"
    if is_for_people:
        renames = {
            name: _CREW_NAMES.get(plain_label(name), label) for name, label in renames.items()
        }
    labels = list(dict.fromkeys(renames.values()))
    if len(labels) > _MOST_LABELS:
        raise InputError(f"{dataset.folder} has {len(labels)} classes; the limit is {_MOST_LABELS}")
    if unknown := set(components) - set(renames):
        raise SettingError(f"no class is called {', '.join(unknown)}; there are {list(renames)}")
    roles = {label: _CREW_NAMES.get(plain_label(label)) for label in labels}
    quiet = {*map(renames.get, components), *shipped.components}
    crew = [label for label in labels if is_for_people or roles[label] or label in shipped.crew]
    recipe = Recipe(
        architecture=card.architecture if card else str(start),
        labels=labels,
        components=[x for x in labels if x in quiet or roles[x] in ("person", "helmet")],
        crew=crew,
        upright=crew == labels,
        sets=[TrainingSet(folder=".", labels=renames)],
        recolour=0,  # Rust is known by its colour.
        zoom=(0.5, 2.0),
        on_a_defect=0.7,
        lowest_threshold=0.2,
    )
    changes: dict[str, object] = {}
    if card:
        changes = {
            "options": card.options,
            "depth_model": card.depth_model,
            "input_width": card.input.width,
            "input_height": card.input.height,
            "keep_labels": keep_labels,
            "frozen_stages": 1,
            "learning_rate": 0.004,
            "backbone_learning_rate": 0.0007,
        }
    elif build_network(str(start), 1).takes_depth:
        changes = {"depth_model": Settings().depth}
    if recipe.architecture == "tinydef-detr":  # A transformer does not bear a YOLO's rates.
        name = (
            "tinydef-detr-paper" if card and card.options.get("scale") == "r18" else "tinydef-detr"
        )
        own = read_recipe(share_folder() / f"config/recipes/{name}.yaml")
        changes |= own.model_dump(include={"learning_rate", "backbone_learning_rate"})
    recipe = recipe.model_copy(update=changes)
    return recipe.model_copy(update=_crops_for(dataset.renamed(renames), recipe, log))


def _unified(names: list[str], known: Collection[str]) -> dict[str, str]:
    """All spellings of a class are one, under a shipped name if there is one."""
    spellings: dict[str, str] = {}
    for name in (*known, *names):
        spellings.setdefault(plain_label(name), name)
    return {name: spellings[plain_label(name)] for name in names}


def _crops_for(dataset: Dataset, recipe: Recipe, log: Callable[[str], None]) -> dict[str, object]:
    """Crops that hold the objects of every label, at the scale at which the detector sees them."""
    sides: dict[str, list[float]] = {label: [] for label in recipe.labels}
    for photo in dataset.split("train"):
        fit = min(recipe.input_width / photo.size[0], recipe.input_height / photo.size[1])
        for label, box in zip(photo.labels, photo.boxes, strict=True):
            sides[label].append(fit * float((box[2:] - box[:2]).max()))
    if untaught := [label for label, found in sides.items() if not found]:
        raise InputError(f"no training photo shows {', '.join(untaught)}; move some from val")
    typical = {label: float(np.median(found)) for label, found in sides.items()}
    for label, side in typical.items():
        if side < _LEAST_OBJECT_PX:
            log(f"{label} is only {side:.0f} px long as the detector sees it; take closer photos")
    wanted = 32 * round(_CROP_IN_OBJECTS * max(typical.values()) / 32)
    crop = min(max(wanted, _LEAST_CROP), recipe.input_height)
    return {"crop_size": crop, "crops_per_step": max(4, _PIXELS_PER_STEP // crop**2)}
